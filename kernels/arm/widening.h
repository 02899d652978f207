// The products that widen bytes to 16 bits. Every NEON has them.
#pragma once

#include "kernels/matmul/input_block.h"

namespace lacuna::LACUNA_TIER {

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

}  // namespace lacuna::LACUNA_TIER
