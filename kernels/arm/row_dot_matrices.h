// Sums along rows of rotated weights, with ARMv8.6's product of small matrices: two tokens by two
// rows, over 8 columns. It serves batches; a few tokens take the dot product.
#pragma once

#include "kernels/arm/row_dot_quads.h"

namespace lacuna::LACUNA_TIER {

template <>
struct PanelDot<8> : PlainPanel {
  static constexpr int kOffset = RowDot<8>::kOffset;
  static constexpr int kOffsetOfRow = kOffset;
  static constexpr size_t kTokenGrain = 2;

  /// Two steps of four rows become two rows of 8 columns, twice.
  static HWY_INLINE void arrange(OctetVector (&steps)[rotated::kSteps], size_t /*vector*/) {
    unroll<rotated::kSteps / 2>([&]<size_t kPair>() LACUNA_INLINE_LAMBDA {
      const WordVector first = hn::BitCast(Words(), steps[2 * kPair]);
      const WordVector second = hn::BitCast(Words(), steps[2 * kPair + 1]);
      steps[2 * kPair] = hn::BitCast(Octets(), hn::InterleaveLower(Words(), first, second));
      steps[2 * kPair + 1] = hn::BitCast(Octets(), hn::InterleaveUpper(Words(), first, second));
    });
  }

  /// Between four rows of each of two tokens, and two rows of both. It is its own inverse.
  template <size_t kRoom>
  static HWY_INLINE void exchange(WordVector (&sums)[kRoom][kGroupVectors]) {
    unroll<kRoom / 2 * kGroupVectors>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
      WordVector& first = sums[kIndex / kGroupVectors * 2][kIndex % kGroupVectors];
      WordVector& second = sums[kIndex / kGroupVectors * 2 + 1][kIndex % kGroupVectors];
      const WordVector lower = hn::ConcatLowerLower(Words(), second, first);
      second = hn::ConcatUpperUpper(Words(), second, first);
      first = lower;
    });
  }

  /// An odd token is paired with itself.
  template <size_t kTokens, class Block, size_t kRoom>
  static HWY_INLINE void add(const Block* blocks, RowInput input,
                             WordVector (&sums)[kRoom][kGroupVectors]) {
    unroll<rotated::kSteps * kGroupVectors>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
      constexpr size_t kStep = kIndex / kGroupVectors;
      constexpr size_t kVector = kIndex % kGroupVectors;
      const OctetVector two_rows = blocks->template step<kStep>(kVector);
      unroll<kRoom / 2>([&]<size_t kPair>() LACUNA_INLINE_LAMBDA {
        const auto sixteen = [&](size_t token) LACUNA_INLINE_LAMBDA {
          return load_bytes(Octets(),
                            (input + smaller(token, kTokens - 1)).levels + kStep / 4 * 16);
        };
        const OctetVector first = sixteen(2 * kPair);
        const OctetVector second = sixteen(2 * kPair + 1);
        const OctetVector two_tokens = kStep % 4 < 2
                                           ? hn::ConcatLowerLower(Octets(), second, first)
                                           : hn::ConcatUpperUpper(Octets(), second, first);
        WordVector& sum = sums[2 * kPair + kStep % 2][kVector];
        sum.raw = vmmlaq_s32(sum.raw, two_tokens.raw, two_rows.raw);
      });
    });
  }
};

}  // namespace lacuna::LACUNA_TIER
