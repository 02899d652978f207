// Sums along rows of rotated weights, with the instruction that adds two products of bytes into 16
// bits. Those are widened by a multiplication, so the multiples cost nothing.
#pragma once

#include "kernels/simd/rotated_input.h"
#include "kernels/x86/dot_pairs.h"

namespace lacuna::LACUNA_TIER {

/// The sums that the registers hold: so many vectors of rows, by so many tokens.
constexpr size_t kGroupVectors = 2;
constexpr size_t kGroupTokens = 4;

/// Its shares are those of the block, and of each half of it.
using RowInput = TokenBlock<3>;
constexpr bool kSumsInPairs = true;

/// The least that a dot product takes.
using BareSums = PairVector;
HWY_INLINE void add_bare_dot(OctetVector bytes, BareSums& sums) {
  sums = hn::Add(sums, multiply_bytes(bytes, bytes));
}

template <unsigned kBits>
struct RowDot {
  /// What is added to the levels. With 8 bits it would saturate, so the signs move to the input.
  static constexpr int kOffset = kBits == 8 ? 0 : 1 << (kBits - 1);
  /// The type whose loop serves a batch. One of 8 bits takes the multiples into its levels.
  static constexpr unsigned kPanelBits = kBits < 5 ? 5 : kBits;
  /// Whether the registers hold a whole group's sums, beside what `add` needs.
  static constexpr bool kHasRoomForSums = kBits == 8;

  /// Adds multiple x level x activation over one block.
  template <class Block, size_t kTokens, size_t kVectors>
  static HWY_INLINE void add(const Block& block, RowInput input,
                             WordVector (&sums)[kTokens][kVectors]) {
    PairVector pairs[kTokens][kVectors];
    unroll<rotated::kSteps>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
      OctetVector weights[kVectors];
      unroll<kVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
        weights[kVector] = block.template step<kStep>(kVector);
      });
      unroll<kTokens * kVectors>([&]<size_t kDot>() LACUNA_INLINE_LAMBDA {
        constexpr size_t kToken = kDot / kVectors;
        constexpr size_t kVector = kDot % kVectors;
        PairVector& pair = pairs[kToken][kVector];
        add_step<kStep>(weights[kVector], input + kToken, pair);
        if constexpr (kStep % kDepth == kDepth - 1) {
          PairVector multiples = hn::Set(Pairs(), 1);
          if constexpr (kBits != 8) multiples = hn::BitCast(Pairs(), block.multiples(kVector));
          WordVector sum = hn::Add(sums[kToken][kVector], multiply_pairs(pair, multiples));
          pin(sum);
          sums[kToken][kVector] = sum;
        } else {
          pin(pair);
        }
      });
    });
  }

 private:
  /// The steps whose true sum fits in 16 bits. Wrapping on the way does no harm.
  static constexpr size_t kDepth = smaller(rotated::kSteps, INT16_MAX / (127 << kBits));

  template <size_t kStep>
  static HWY_INLINE void add_step(OctetVector weights, RowInput input, PairVector& pair) {
    const OctetVector levels = input.broadcast_step(kStep);
    if constexpr (kBits == 8) {
      pair = multiply_bytes(hn::Abs(weights), times_sign(levels, weights));
    } else {
      if constexpr (kStep % kDepth == 0) {
        pair = input.share<kOffset>(Pairs(), kDepth == rotated::kSteps ? 0 : 1 + kStep / kDepth);
      }
      pair = hn::Add(pair, multiply_bytes(weights, levels));
    }
  }
};

}  // namespace lacuna::LACUNA_TIER
