// The dot product of a block, with the products that widen bytes to 16 bits. Every NEON has them.
#pragma once

#include "kernels/arm/signed_block.h"

namespace lacuna::LACUNA_TIER {

/// A block takes 9 registers, and GCC gives their halves as many again.
constexpr size_t kBlocksInRegisters = 1;
/// In a batch, a token's steps stay in the registers for so many vectors of rows.
constexpr size_t kTileGroupVectors = 4;
constexpr size_t kTileGroupTokens = 2;
/// Each format has its own loop, so one for each size of a group would be too much code.
constexpr bool kHasShortTileGroups = false;
constexpr bool kSumsTogether = false;

/// The products of the low or the high 8 bytes start `sums`, or are added to it.
template <size_t kHalf, bool kStarts>
HWY_INLINE void multiply_half(int8x16_t a, int8x16_t b, int16x8_t& sums) {
#if defined(__aarch64__)
  // Given vget_high, GCC moves the half to a register of its own.
  if constexpr (kHalf == 1) {
    sums = kStarts ? vmull_high_s8(a, b) : vmlal_high_s8(sums, a, b);
    return;
  }
#endif
  const auto half = [](int8x16_t x) { return kHalf == 0 ? vget_low_s8(x) : vget_high_s8(x); };
  sums = kStarts ? vmull_s8(half(a), half(b)) : vmlal_s8(sums, half(a), half(b));
}

HWY_INLINE int32x4_t add_neighbours(int32x4_t low, int32x4_t high) {
#if defined(__aarch64__)
  return vpaddq_s32(low, high);
#else
  return vcombine_s32(vpadd_s32(vget_low_s32(low), vget_high_s32(low)),
                      vpadd_s32(vget_low_s32(high), vget_high_s32(high)));
#endif
}

/// For each row, the sum of `weights(step)` x `input(step)`. A 16-bit lane holds `kDepth` products.
template <size_t kSteps, size_t kDepth, class Weights, class Input>
HWY_INLINE int32x4_t sum_widened(const Weights& weights, const Input& input) {
  int32x4_t sums[2];  // Two lanes to a row.
  int16x8_t products[2];
  unroll<kSteps>([&]<size_t kStep>() {
    const int8x16_t picked = input(kStep);
    unroll<2>([&]<size_t kHalf>() {
      multiply_half<kHalf, kStep % kDepth == 0>(weights(kStep), picked, products[kHalf]);
      if constexpr (kStep + 1 == kDepth) {
        sums[kHalf] = vpaddlq_s16(products[kHalf]);
      } else if constexpr ((kStep + 1) % kDepth == 0) {
        sums[kHalf] = vpadalq_s16(sums[kHalf], products[kHalf]);
      }
    });
  });
  return add_neighbours(sums[0], sums[1]);
}

template <class Format>
class WeightBlock : public SignedBlock<Format> {
  static constexpr size_t kLargestProduct =
      (Format::kLargestLevel + SignedBlock<Format>::kOffset) * 127;
  /// The products that a 16-bit lane holds: all of a group's, or 2 of 128 x 127.
  static constexpr size_t kDepth =
      Format::kGroupSteps * kLargestProduct <= INT16_MAX ? Format::kGroupSteps : 2;

 public:
  /// For each row, the sum of scale x level x activation.
  [[nodiscard]] HWY_INLINE FloatVector dot(InputFor<Format> input) const {
    return this->scales().weigh([&]<size_t kGroup>()
                                    LACUNA_INLINE_LAMBDA { return level_sums<kGroup>(input); });
  }

  /// For a format whose blocks are one group.
  [[nodiscard]] HWY_INLINE FloatVector scaled(WordVector level_sums) const {
    return this->scales().weigh([&]<size_t>() LACUNA_INLINE_LAMBDA { return level_sums; });
  }

  /// For each row, the sum of level x activation over one group.
  template <size_t kGroup = 0>
  [[nodiscard]] HWY_INLINE WordVector level_sums(InputFor<Format> input) const {
    constexpr size_t kFirst = kGroup * Format::kGroupSteps;
    const int32x4_t sums = sum_widened<Format::kGroupSteps, kDepth>(
        [&](size_t step) { return this->weights(kFirst + step); },
        [&](size_t step) { return this->pick(input, kFirst + step); });
    return WordVector(this->start(input, kGroup) + sums);
  }
};

}  // namespace lacuna::LACUNA_TIER
