// Sums along rows of rotated weights, with the products that widen bytes to 16 bits.
#pragma once

#include "kernels/arm/dot_widening.h"
#include "kernels/matmul/rotated_input.h"

namespace lacuna::LACUNA_TIER {

/// A vector of rows stays in the registers for so many tokens.
constexpr size_t kGroupVectors = 4;
constexpr size_t kGroupTokens = 4;

using RowInput = TokenBlock<1>;
constexpr bool kSumsInPairs = false;

using BareSums = hn::Vec<hn::ScalableTag<int16_t>>;
HWY_INLINE void add_bare_dot(OctetVector bytes, BareSums& sums) {
  multiply_half<0, false>(bytes.raw, bytes.raw, sums.raw);
}

/// x86/row_dot_pairs.h describes the members.
template <unsigned kBits>
struct RowDot {
  /// The codes are used as they are, as long as a block of them fits in 16 bits.
  static constexpr int kOffset = kBits <= 5 ? 1 << (kBits - 1) : 0;
  static constexpr unsigned kPanelBits = kBits == 8                             ? 8
                                         : kHasWinograd && kBits <= kNarrowBits ? kNarrowBits
                                                                                : 6;
  static constexpr bool kHasRoomForSums = false;
  /// The steps whose products fit in 16 bits together.
  static constexpr size_t kStepsInSum = kBits == 8 ? 2 : rotated::kSteps;

  template <class Block, size_t kTokens, size_t kVectors>
  static HWY_INLINE void add(const Block& block, RowInput input,
                             WordVector (&sums)[kTokens][kVectors]) {
    for (size_t vector = 0; vector < kVectors; ++vector) {
      int8x16_t weights[rotated::kSteps];
      unroll<rotated::kSteps>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
        weights[kStep] = block.template step<kStep>(vector).raw;
      });
      for (size_t token = 0; token < kTokens; ++token) {
        const RowInput own = input + token;
        WordVector sum(sum_widened<rotated::kSteps, kStepsInSum>(
            [&](size_t step) { return weights[step]; },
            [&](size_t step) { return own.broadcast_step(step).raw; }));
        if constexpr (kBits != 8) {
          sum = hn::Mul(hn::Add(sum, own.share<kOffset>(Words())), block.sub_scales(vector));
        }
        sums[token][vector] = hn::Add(sums[token][vector], sum);
      }
    }
  }
};

#if LACUNA_HAS_WINOGRAD

template <>
struct PanelDot<kNarrowBits> : PlainPanel {
  static constexpr int kOffset = 0;
  static constexpr int kOffsetOfRow = 0;

  HWY_INLINE void arrange(OctetVector (&steps)[rotated::kSteps], size_t vector) {
    shares_[vector].find([&](size_t step) { return steps[step].raw; });
  }

  template <size_t kTokens, class Block>
  static HWY_INLINE void add(const Block* block, RowInput input,
                             WordVector (&sums)[kTokens][kGroupVectors]) {
    for (size_t token = 0; token < kTokens; ++token) {
      const RowInput own = input + token;
      WordVector results[kGroupVectors];
      unroll<kGroupVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
        const WordVector sum = block->shares_[kVector].sum(
            [&](size_t step) { return block->vectors[step][kVector].raw; }, own,
            hn::Set(Words(), own.note(kBlockShare)));
        results[kVector] = hn::Add(sums[token][kVector], hn::Mul(sum, block->sub_scales(kVector)));
      });
      unroll<kGroupVectors>([&]<size_t kVector>() { sums[token][kVector] = results[kVector]; });
      // Else the compiler would keep the weights for the next token, and spill them.
      __asm__ volatile("" : : : "memory");
    }
  }

 private:
  WinogradShares shares_[kGroupVectors];
};

#endif

}  // namespace lacuna::LACUNA_TIER
