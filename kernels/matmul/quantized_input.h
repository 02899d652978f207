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

/// The first block of the TileGroup of `tokens` that starts at `first`.
template <InputForm kForm>
HWY_INLINE InputBlock<kForm> group_input(const uint8_t* quantized, size_t first, size_t tokens,
                                         size_t blocks) {
  const uint8_t* levels = quantized + first * blocks * (level_bytes(kForm) + head_bytes(kForm));
  return {levels, levels + tokens * blocks * level_bytes(kForm)};
}

/// Up to this many tokens, memory is the bound, and tiles are read straight from the file.
constexpr size_t kFewTileTokens = 8;

/// The tokens whose sums are in the registers together. A group has its levels, [block][token], and
/// then its heads in the same order. A few tokens are one group.
struct TileGroup {
  /// The group that `token` is in.
  TileGroup(size_t token, size_t batch_tokens, size_t cols, InputForm form)
      : blocks(divide_up(cols, tiled::kBlockCols)) {
    if (batch_tokens > kFewTileTokens) {
      first = token / kTileGroupTokens * kTileGroupTokens;
      tokens = smaller(kTileGroupTokens, batch_tokens - first);
      if (!kHasShortTileGroups && tokens < kTileGroupTokens) {
        first = token;
        tokens = 1;
      }
    } else {
      tokens = batch_tokens;
    }
    levels_offset = first * blocks * (level_bytes(form) + head_bytes(form));
    heads_offset = levels_offset + tokens * blocks * level_bytes(form);
  }

  size_t first = 0;
  size_t tokens;
  size_t blocks;
  size_t levels_offset;
  size_t heads_offset;
};

}  // namespace lacuna::LACUNA_TIER
