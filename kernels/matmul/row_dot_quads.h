// Sums along rows of rotated weights, for a tier that adds four products of bytes to each lane.
// Its header includes the tier's quads.h, and then this.
#pragma once

#include "kernels/matmul/rotated_input.h"

namespace lacuna::LACUNA_TIER {

constexpr bool kSumsInPairs = false;

using BareSums = WordVector;
HWY_INLINE void add_bare_dot(OctetVector bytes, BareSums& sums) {
  sums = add_quads(sums, bytes, bytes);
}

/// x86/row_dot_pairs.h describes the members.
template <unsigned kBits>
struct RowDot {
  static constexpr int kOffset = kBits == 8 ? kByteOffset : 1 << (kBits - 1);
  /// So every batch is a plain product of bytes.
  static constexpr unsigned kPanelBits = 8;
  static constexpr bool kHasRoomForSums = true;

  template <class Block, size_t kTokens, size_t kVectors>
  static HWY_INLINE void add(const Block& block, RowInput input,
                             WordVector (&sums)[kTokens][kVectors]) {
    if constexpr (kTokens * kVectors == 1) {
      // A sum for each block, so that the blocks do not wait for each other.
      constexpr int kOffsetOfBlock = kBits == 8 ? 0 : kOffset;
      WordVector own[1][1] = {{input.share<kOffsetOfBlock>(Words())}};
      add_steps(block, input, own);
      if constexpr (kBits != 8) own[0][0] = hn::Mul(own[0][0], block.sub_scales(0));
      sums[0][0] = hn::Add(sums[0][0], own[0][0]);
    } else {
      static_assert(kBits == 8);
      add_steps(block, input, sums);
    }
  }

 private:
  template <class Block, size_t kTokens, size_t kVectors>
  static HWY_INLINE void add_steps(const Block& block, RowInput input,
                                   WordVector (&sums)[kTokens][kVectors]) {
    unroll<rotated::kSteps>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
      OctetVector weights[kVectors];
      unroll<kVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
        weights[kVector] = block.template step<kStep>(kVector);
      });
      unroll<kTokens * kVectors>([&]<size_t kDot>() LACUNA_INLINE_LAMBDA {
        add_step_quads<kStep>(weights[kDot % kVectors], input + kDot / kVectors,
                              sums[kDot / kVectors][kDot % kVectors]);
      });
    });
  }
};

}  // namespace lacuna::LACUNA_TIER
