// Where the blocks of a batch's rotated activations lie.
#pragma once

// The tier's own header, which has its RowDot and the shape of its registers' sums.
#include LACUNA_ROW_DOT_HEADER

namespace lacuna::LACUNA_TIER {

/// Up to so many tokens, memory is the bound, and the weights are read straight from the file.
constexpr size_t kFewTokens = kLanes == 16 ? 8 : 4;

constexpr size_t rotated_token_bytes(size_t cols) {
  return sizeof(TokenHead) + rotated::padded_cols(cols) / tiled::kBlockCols * RowInput::kBytes;
}

/// The tokens whose sums are in the registers together. A group has their heads, and then its
/// blocks as [block][token], so that a product reads it in one stream. A few tokens are one group.
struct TokenGroup {
  static TokenGroup around(size_t token, size_t batch_tokens, size_t cols) {
    if (batch_tokens <= kFewTokens) return {0, batch_tokens, rotated_token_bytes(cols)};
    const size_t first = token / kGroupTokens * kGroupTokens;
    return {first, smaller(kGroupTokens, batch_tokens - first), rotated_token_bytes(cols)};
  }

  [[nodiscard]] size_t head_offset(size_t token) const {
    return first * token_bytes + (token - first) * sizeof(TokenHead);
  }
  [[nodiscard]] size_t block_offset(size_t block, size_t token) const {
    return head_offset(first + tokens) + (block * tokens + token - first) * RowInput::kBytes;
  }

  size_t first;
  size_t tokens;
  size_t token_bytes;
};

}  // namespace lacuna::LACUNA_TIER
