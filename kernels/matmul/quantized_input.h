// Where the blocks of a batch's quantized activations lie.
#pragma once

// The tier's own header, which has its WeightBlock and its kInputLayout.
#include LACUNA_DOT_HEADER

namespace lacuna::LACUNA_TIER {

constexpr bool has_negations(InputForm form) {
  return is_gathered(form) && kInputLayout.gathering == Gathering::with_negations;
}

constexpr size_t level_bytes(InputForm form) {
  return tiled::kBlockCols * (has_negations(form) ? 2 : 1);
}

/// In a group of tokens, the same block of a later one. The next block follows the last token's.
template <InputForm kForm>
HWY_INLINE InputBlock<kForm> operator+(InputBlock<kForm> input, size_t tokens) {
  return {input.levels + tokens * level_bytes(kForm), input.head + tokens * head_bytes(kForm)};
}

/// Up to this many tokens, memory is the bound, and tiles are read straight from the file.
constexpr size_t kFewTileTokens = 8;

/// The tokens whose sums are in the registers together. A group has its levels, [block][token], and
/// then its heads in the same order. A few tokens are one group.
struct TileGroup {
  static TileGroup around(size_t token, size_t batch_tokens, size_t blocks) {
    if (batch_tokens <= kFewTileTokens) return {0, batch_tokens, blocks};
    const size_t first = token / kTileGroupTokens * kTileGroupTokens;
    const size_t tokens = smaller(kTileGroupTokens, batch_tokens - first);
    if (!kHasShortTileGroups && tokens < kTileGroupTokens) return {token, 1, blocks};
    return {first, tokens, blocks};
  }

  [[nodiscard]] HWY_INLINE size_t levels_offset(InputForm form) const {
    return first * blocks * (level_bytes(form) + head_bytes(form));
  }
  [[nodiscard]] HWY_INLINE size_t heads_offset(InputForm form) const {
    return levels_offset(form) + tokens * blocks * level_bytes(form);
  }
  template <InputForm kForm>
  [[nodiscard]] HWY_INLINE InputBlock<kForm> first_block(const uint8_t* quantized) const {
    return {quantized + levels_offset(kForm), quantized + heads_offset(kForm)};
  }

  size_t first;
  size_t tokens;
  size_t blocks;
};

}  // namespace lacuna::LACUNA_TIER
