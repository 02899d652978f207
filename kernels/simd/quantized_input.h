// Activations as the integer kernels read them: blocks of 32 levels within +-127, and a scale.
#pragma once

#include "formats/weights/tiled.h"
#include "kernels/simd/tier.h"

namespace lacuna::LACUNA_TIER {

/// x86 multiplies unsigned bytes by signed ones, so the weights must be made unsigned. Dense ones
/// get an offset, whose share of the sum is known beforehand. Sparse ones give their sign to the
/// shuffle, which picks from 8 activations followed by their negations.
constexpr bool kUnsignedWeights = HWY_ARCH_X86;

#if defined(__AVX512VNNI__)
constexpr int kWeightOffset = 128;
constexpr bool kSumsInPairs = false;
#else
constexpr int kWeightOffset = tiled::kDenseInt4Offset;
constexpr bool kSumsInPairs = HWY_ARCH_X86;
#endif

struct BlockHead {
  float scale;
  int32_t offset_share;  ///< -kWeightOffset times the levels' sum; for pairs, in the low one.
};

constexpr size_t level_bytes(bool for_sparse) {
  return tiled::kBlockCols * (for_sparse && kUnsignedWeights ? 2 : 1);
}

/// A batch is cut into runs of tokens. A run has its levels, [block][token], then its heads in the
/// same order, so that a block of weights meets all its tokens in one stream.
struct TokenRun {
  static constexpr size_t kMostTokens = 64;

  /// The run that `token` is in.
  TokenRun(size_t token, size_t batch_tokens, size_t cols, bool for_sparse)
      : first(token / kMostTokens * kMostTokens),
        tokens(smaller(kMostTokens, batch_tokens - first)),
        blocks(divide_up(cols, tiled::kBlockCols)),
        levels_offset(first * blocks * (level_bytes(for_sparse) + sizeof(BlockHead))),
        heads_offset(levels_offset + tokens * blocks * level_bytes(for_sparse)) {}

  size_t first;
  size_t tokens;
  size_t blocks;
  size_t levels_offset;
  size_t heads_offset;
};

}  // namespace lacuna::LACUNA_TIER
