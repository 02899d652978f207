// A batch's activations as the products with rotated weights read them: levels within +-127, under
// one scale for each token.
#pragma once

#include "formats/weights/rotated.h"
#include "kernels/simd/unpack.h"

namespace lacuna::LACUNA_TIER {

struct TokenHead {
  float scale;
  int32_t level_sum;
};

/// Weights may be used as unsigned numbers, level + offset. A *share* is what takes the offset out
/// of a block's sum again: the sum of the block's activations, times minus this.
constexpr int kShareOffset = 16;

/// One token's part of a block: 32 levels, and then `kShares` shares.
template <size_t kShares>
struct TokenBlock {
  static constexpr size_t kBytes = tiled::kBlockCols + kShares * sizeof(int32_t);

  /// The four levels of a step, in every lane.
  [[nodiscard]] HWY_INLINE OctetVector broadcast_step(size_t step) const {
    return hn::BitCast(Octets(), hn::Set(Words(), load_scalar<int32_t>(levels + 4 * step)));
  }

  /// For weights with the offset `kOffset`, in lanes of 16 or of 32 bits.
  template <int kOffset, class D>
  [[nodiscard]] HWY_INLINE hn::Vec<D> share(D d, size_t index = 0) const {
    const auto bits = load_scalar<int32_t>(levels + tiled::kBlockCols + index * sizeof(int32_t));
    const auto stored = hn::BitCast(d, hn::Set(Words(), bits));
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

/// The same for a panel of a batch. A tier whose instruction wants another order has its own.
template <unsigned kPanelBits>
struct PanelDot {
  /// The sums have room for a multiple of so many tokens.
  static constexpr size_t kTokenGrain = 1;

  /// Puts a block's steps into the order that `add` wants.
  static HWY_INLINE void arrange(OctetVector (&/*steps*/)[rotated::kSteps]) {}

  /// Puts the sums of `add` into the order [token][vector of rows].
  template <class Sums>
  static HWY_INLINE void exchange(Sums& /*sums*/) {}

  template <size_t kTokens, class Block, class Input, class Sums>
  static HWY_INLINE void add(const Block& block, Input input, Sums& sums) {
    RowDot<kPanelBits>::add(block, input, sums);
  }
};

}  // namespace lacuna::LACUNA_TIER
