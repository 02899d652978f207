// Where the blocks of a batch's quantized activations lie.
#pragma once

// The tier's own header, which has its WeightBlock and its kInputLayout.
#include LACUNA_DOT_HEADER

namespace lacuna::LACUNA_TIER {

constexpr bool has_negations(InputForm form) {
  return form == InputForm::gathered && kInputLayout.gathering == Gathering::with_negations;
}

constexpr size_t level_bytes(InputForm form) {
  return tiled::kBlockCols * (has_negations(form) ? 2 : 1);
}

/// A batch is cut into runs of tokens. A run has its levels, [block][token], then its heads in the
/// same order, so that a block of weights meets all its tokens in one stream.
struct TokenRun {
  static constexpr size_t kMostTokens = 64;

  /// The run that `token` is in.
  TokenRun(size_t token, size_t batch_tokens, size_t cols, InputForm form)
      : first(token / kMostTokens * kMostTokens),
        tokens(smaller(kMostTokens, batch_tokens - first)),
        blocks(divide_up(cols, tiled::kBlockCols)),
        levels_offset(first * blocks * (level_bytes(form) + head_bytes(form))),
        heads_offset(levels_offset + tokens * blocks * level_bytes(form)) {}

  size_t first;
  size_t tokens;
  size_t blocks;
  size_t levels_offset;
  size_t heads_offset;
};

}  // namespace lacuna::LACUNA_TIER
