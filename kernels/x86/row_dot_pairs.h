// Sums along rows of rotated weights, with the instruction that adds two products of bytes into 16
// bits. Those are widened by a multiplication, so the sub-scales cost nothing.
#pragma once

#include "kernels/matmul/rotated_input.h"
#include "kernels/x86/dot_pairs.h"

namespace lacuna::LACUNA_TIER {

/// The sums that the registers hold: so many vectors of rows, by so many tokens.
constexpr size_t kGroupVectors = 2;
/// With 4 lanes, a fifth token gains too little for its code.
constexpr size_t kGroupTokens = kLanes == 8 ? 5 : 4;

using RowInput = TokenBlock<kPairNotes>;
constexpr bool kSumsInPairs = true;

/// The least that a dot product takes.
using BareSums = PairVector;
HWY_INLINE void add_bare_dot(OctetVector bytes, BareSums& sums) {
  sums = hn::Add(sums, multiply_bytes(bytes, bytes));
}

HWY_INLINE WordVector widen_pairs(PairVector pairs) {
  return multiply_pairs(pairs, hn::Set(Pairs(), 1));
}

/// The steps whose true sum fits in 16 bits. Wrapping on the way does no harm.
constexpr size_t steps_in_sum(unsigned bits) { return INT16_MAX / (127 << bits); }

/// What a sum of `steps` steps starts from.
template <int kOffset>
HWY_INLINE PairVector share_of_steps(RowInput input, size_t first, size_t steps) {
  if (steps < rotated::kSteps) return input.share<kOffset>(Pairs(), kHalfShares + first / steps);
  return input.share<kOffset>(Pairs(), steps == rotated::kSteps ? kBlockShare : kSpanShare);
}

template <unsigned kBits>
struct RowDot {
  /// What is added to the levels. With 8 bits it could saturate, so the signs move to the input.
  static constexpr int kOffset = kBits == 8 ? 0 : 1 << (kBits - 1);
  /// The type whose loop serves a batch. One of 8 bits takes the sub-scales into its levels.
  static constexpr unsigned kPanelBits = kBits < 4 ? 4 : kBits;
  /// Whether the registers hold a whole group's sums, beside what a panel's products need.
  static constexpr bool kHasRoomForSums = kBits == 8;

  /// Adds sub-scale x level x activation over one block.
  template <class Block>
  static HWY_INLINE void add(const Block& block, RowInput input, WordVector (&sums)[1][1]) {
    constexpr size_t kDepth = smaller(rotated::kSteps, steps_in_sum(kBits));
    WordVector& sum = sums[0][0];
    PairVector pairs;
    unroll<rotated::kSteps>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
      const OctetVector weights = block.template step<kStep>(0);
      const OctetVector levels = input.broadcast_step(kStep);
      if constexpr (kBits == 8) {
        pairs = multiply_bytes(hn::Abs(weights), times_sign(levels, weights));
        sum = hn::Add(sum, widen_pairs(pairs));
        pin(sum);
      } else {
        if constexpr (kStep % kDepth == 0) pairs = share_of_steps<kOffset>(input, kStep, kDepth);
        pairs = hn::Add(pairs, multiply_bytes(weights, levels));
        pin(pairs);
        if constexpr (kStep % kDepth == kDepth - 1) {
          sum = hn::Add(sum, multiply_pairs(pairs, hn::BitCast(Pairs(), block.sub_scales(0))));
        }
      }
    });
  }
};

/// sums[token][vector] += widen(the pairs of products), for some steps from `blocks` on.
template <size_t kFirst, size_t kCount, class Block, class Sum, size_t kTokens, class Widen>
HWY_INLINE void add_steps(const Block* blocks, RowInput input, Sum (&sums)[kTokens][kGroupVectors],
                          const Widen& widen) {
  unroll<kCount>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
    constexpr size_t kBlock = (kFirst + kIndex) / rotated::kSteps;
    constexpr size_t kStep = (kFirst + kIndex) % rotated::kSteps;
    OctetVector weights[kGroupVectors];
    unroll<kGroupVectors>(
        [&]<size_t kVector>() { weights[kVector] = blocks[kBlock].vectors[kStep][kVector]; });
    unroll<kTokens * kGroupVectors>([&]<size_t kDot>() LACUNA_INLINE_LAMBDA {
      const RowInput own = input + kBlock * kTokens + kDot / kGroupVectors;
      Sum& sum = sums[kDot / kGroupVectors][kDot % kGroupVectors];
      sum = hn::Add(
          sum, widen(multiply_bytes(weights[kDot % kGroupVectors], own.broadcast_step(kStep))));
      pin(sum);
    });
  });
}

/// Narrow weights are summed in 16 bits for as long as they fit: those of 4 bits over a woven span.
template <unsigned kPanelBits>
requires(kPanelBits < 8) struct PanelDot<kPanelBits> : PlainPanel {
  /// A span's share has wrapped, so it cannot be shifted down to a smaller offset.
  static constexpr int kOffset = larger(kShareOffset, RowDot<kPanelBits>::kOffset);
  static constexpr size_t kDepth = steps_in_sum(kPanelBits);
  static constexpr size_t kBlocks = divide_up(kDepth, rotated::kSteps);

  template <size_t kTokens, class Block>
  static HWY_INLINE void add(const Block* blocks, RowInput input,
                             WordVector (&sums)[kTokens][kGroupVectors]) {
    static_assert(kBlocks <= 2, "a sum must stay within a span");
    unroll<kBlocks * rotated::kSteps / kDepth>([&]<size_t kPart>() LACUNA_INLINE_LAMBDA {
      PairVector pairs[kTokens][kGroupVectors];
      unroll<kTokens * kGroupVectors>([&]<size_t kDot>() LACUNA_INLINE_LAMBDA {
        pairs[kDot / kGroupVectors][kDot % kGroupVectors] =
            share_of_steps<kOffset>(input + kDot / kGroupVectors, kPart * kDepth, kDepth);
      });
      add_steps<kPart * kDepth, kDepth>(blocks, input, pairs, [](PairVector same) { return same; });
      unroll<kTokens * kGroupVectors>([&]<size_t kDot>() LACUNA_INLINE_LAMBDA {
        constexpr size_t kVector = kDot % kGroupVectors;
        const PairVector sub_scales = hn::BitCast(Pairs(), blocks->sub_scales(kVector));
        WordVector& sum = sums[kDot / kGroupVectors][kVector];
        sum = hn::Add(sum, multiply_pairs(pairs[kDot / kGroupVectors][kVector], sub_scales));
      });
    });
  }
};

/// Weights of 8 bits take an offset too, and so may saturate in risky steps. To give back what was
/// lost there is cheaper than to move the signs in every step.
template <>
struct PanelDot<8> : PlainPanel {
  static constexpr int kOffset = 128;

  template <size_t kTokens, class Block>
  static HWY_INLINE void add(const Block* blocks, RowInput input,
                             WordVector (&sums)[kTokens][kGroupVectors]) {
    add_steps<0, rotated::kSteps>(blocks, input, sums,
                                  [](PairVector products) { return widen_pairs(products); });
    unroll<kTokens>([&]<size_t kToken>() LACUNA_INLINE_LAMBDA {
      const RowInput own = input + kToken;
      for (uint32_t risky = own.note(kRiskySteps); HWY_UNLIKELY(risky != 0); risky &= risky - 1) {
        const size_t step = __builtin_ctz(risky);
        unroll<kGroupVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
          const OctetVector weights = blocks->vectors[step][kVector];
          WordVector& sum = sums[kToken][kVector];
          sum = hn::Add(sum, lost_by_saturation(weights, own.broadcast_step(step)));
        });
      }
    });
  }

 private:
  /// A product alone cannot saturate, and the loss is less than one product.
  static HWY_INLINE WordVector lost_by_saturation(OctetVector weights, OctetVector levels) {
    const OctetVector first = hn::And(levels, hn::BitCast(Octets(), hn::Set(Pairs(), 0xFF)));
    const PairVector wrapped =
        hn::Add(multiply_bytes(weights, first), multiply_bytes(weights, hn::Xor(levels, first)));
    return widen_pairs(hn::Sub(wrapped, multiply_bytes(weights, levels)));
  }
};

}  // namespace lacuna::LACUNA_TIER
