// A batch's activations as the products with rotated weights read them: levels under one
// scale for each token.
#pragma once

#include "formats/weights/rotated.h"
#include "kernels/matmul/plain_panel.h"
#include "kernels/unpack/unpack.h"

namespace lacuna::LACUNA_TIER {

struct TokenHead {
  float scale;
  int32_t level_sum;
};

/// Weights may be used as unsigned numbers, level + offset. A *share* is what takes the offset out
/// of a block's sum again: the sum of the block's activations, times minus this.
constexpr int kShareOffset = 16;

/// What follows a block's levels. Only a tier that sums in pairs has more than the first.
enum Note : uint8_t {
  kBlockShare,  ///< For Winograd's inner product, a batch has that share here instead.
  kSpanShare,   ///< In the first block of a span.
  kHalfShares,
  kRiskySteps = kHalfShares + 2,  ///< See byte_notes.h for this and the next.
  kNormLimits,
  kPairNotes = kNormLimits + 2,
  /// The half shares for an offset of 128. Only a batch of wide weights has them, in place of two
  /// notes that it does not need.
  kByteShares = kBlockShare
};

/// One token's part of a block: 32 levels, and then `kNotes` notes.
template <size_t kNotes>
struct TokenBlock {
  static constexpr size_t kBytes = tiled::kBlockCols + kNotes * sizeof(int32_t);

  /// The four levels of a step, in every lane.
  [[nodiscard]] HWY_INLINE OctetVector broadcast_step(size_t step) const {
    return hn::BitCast(Octets(), hn::Set(Words(), load_scalar<int32_t>(levels + 4 * step)));
  }

  template <class T = int32_t>
  [[nodiscard]] HWY_INLINE T note(size_t index) const {
    return load_scalar<T>(levels + tiled::kBlockCols + index * sizeof(int32_t));
  }

  /// For weights with the offset `kOffset`, in lanes of 16 or of 32 bits.
  template <int kOffset, class D>
  [[nodiscard]] HWY_INLINE hn::Vec<D> share(D d, size_t index = kBlockShare) const {
    const auto stored = hn::BitCast(d, hn::Set(Words(), note(index)));
    if constexpr (kOffset == 0) {
      return hn::Zero(d);
    } else if constexpr (kOffset < kShareOffset) {
      return hn::ShiftRight<__builtin_ctz(kShareOffset / kOffset)>(stored);
    } else if constexpr (kOffset > kShareOffset) {
      return hn::ShiftLeft<__builtin_ctz(kOffset / kShareOffset)>(stored);
    } else {
      return stored;
    }
  }

  /// In a group of tokens, the same block of a later one.
  [[nodiscard]] HWY_INLINE TokenBlock operator+(size_t tokens) const {
    return {levels + tokens * kBytes};
  }

  const uint8_t* levels;
};

/// Sums along the rows of weights with so many bits. Each tier defines it.
template <unsigned kBits>
struct RowDot;

/// Sums along a panel of a batch. A tier that has a faster way than its RowDot has its own.
template <unsigned kPanelBits>
struct PanelDot : PlainPanel {
  static constexpr int kOffset = RowDot<kPanelBits>::kOffset;
  /// What no share takes out of the sums until the end of the row.
  static constexpr int kOffsetOfRow = kPanelBits == 8 ? kOffset : 0;

  template <size_t kTokens, class Block, class Input, class Sums>
  static HWY_INLINE void add(const Block* blocks, Input input, Sums& sums) {
    RowDot<kPanelBits>::add(*blocks, input, sums);
  }
};

}  // namespace lacuna::LACUNA_TIER
