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
  if constexpr (kOffset == 128)
    return input.share<kShareOffset>(Pairs(), kByteShares + first / steps);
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
  static constexpr bool kHasRoomForSums = false;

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
        sum = hn::Add(sum,
                      widen_pairs(multiply_bytes(hn::Abs(weights), times_sign(levels, weights))));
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

/// sums[token][vector] += widen(vector, pairs), for each `kDepth` steps from `blocks` on. The pairs
/// are of level x activation, and must fit in 16 bits.
template <int kOffset, size_t kDepth, class Block, size_t kTokens>
HWY_INLINE void add_in_pairs(const Block* blocks, RowInput input,
                             WordVector (&sums)[kTokens][kGroupVectors], const auto& widen) {
  const auto for_each_sum = [](const auto& body) LACUNA_INLINE_LAMBDA {
    unroll_both<kTokens, kGroupVectors>([&]<size_t kToken, size_t kVector>()
                                            LACUNA_INLINE_LAMBDA { body(kToken, kVector); });
  };
  unroll<divide_up(rotated::kSteps, kDepth)>([&]<size_t kPart>() LACUNA_INLINE_LAMBDA {
    PairVector pairs[kTokens][kGroupVectors];
    for_each_sum([&](size_t token, size_t vector) LACUNA_INLINE_LAMBDA {
      pairs[token][vector] = share_of_steps<kOffset>(input + token, kPart * kDepth, kDepth);
    });
    unroll<kDepth>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
      constexpr size_t kBlock = (kPart * kDepth + kIndex) / rotated::kSteps;
      constexpr size_t kStep = (kPart * kDepth + kIndex) % rotated::kSteps;
      OctetVector weights[kGroupVectors];
      unroll<kGroupVectors>(
          [&]<size_t kVector>() { weights[kVector] = blocks[kBlock].vectors[kStep][kVector]; });
      for_each_sum([&](size_t token, size_t vector) LACUNA_INLINE_LAMBDA {
        const OctetVector levels = (input + kBlock * kTokens + token).broadcast_step(kStep);
        pairs[token][vector] =
            hn::Add(pairs[token][vector], multiply_bytes(weights[vector], levels));
        pin(pairs[token][vector]);
      });
    });
    for_each_sum([&](size_t token, size_t vector) LACUNA_INLINE_LAMBDA {
      sums[token][vector] = hn::Add(sums[token][vector], widen(vector, pairs[token][vector]));
    });
    // Else the compiler would keep the sums in registers, and spill what is used more.
    __asm__ volatile("" : : : "memory");
  });
}

/// Narrow weights are summed in 16 bits for as long as they fit: those of 4 bits over a woven span.
template <unsigned kPanelBits>
requires(kPanelBits < 8) struct PanelDot<kPanelBits> : PlainPanel {
  /// A span's share has wrapped, so it cannot be shifted down to a smaller offset.
  static constexpr int kOffset = larger(kShareOffset, RowDot<kPanelBits>::kOffset);
  static constexpr int kOffsetOfRow = 0;
  static constexpr size_t kDepth = steps_in_sum(kPanelBits);
  static constexpr size_t kBlocks = divide_up(kDepth, rotated::kSteps);

  template <size_t kTokens, class Block>
  static HWY_INLINE void add(const Block* blocks, RowInput input,
                             WordVector (&sums)[kTokens][kGroupVectors]) {
    static_assert(kBlocks <= 2, "a sum must stay within a span");
    add_in_pairs<kOffset, kDepth>(
        blocks, input, sums, [&](size_t vector, PairVector pairs) LACUNA_INLINE_LAMBDA {
          return multiply_pairs(pairs, hn::BitCast(Pairs(), blocks->sub_scales(vector)));
        });
  }
};

}  // namespace lacuna::LACUNA_TIER

#include "kernels/x86/byte_panel_pairs.h"
