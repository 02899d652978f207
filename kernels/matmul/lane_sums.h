// The sum of each vector's lanes, for several vectors at once.
#pragma once

#include "kernels/simd.h"

namespace lacuna::LACUNA_TIER {

/// Writes `kCount` sums, in whole vectors. Neighbouring lanes are added first, then neighbouring
/// pairs, and so on: a sum has the same bits however many others are taken with it.
template <size_t kCount, size_t kLanesOfSum = kLanes>
HWY_INLINE void sum_lanes(const FloatVector (&vectors)[kCount], float* sums) {
  const Floats d;
  if constexpr (kLanesOfSum == 1) {
    unroll<kCount>(
        [&]<size_t kIndex>() { hn::StoreU(vectors[kIndex], d, sums + kIndex * kLanes); });
  } else {
    FloatVector halved[divide_up(kCount, 2)];
    unroll<divide_up(kCount, 2)>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
      const FloatVector low = vectors[2 * kIndex];
      const FloatVector high = vectors[smaller(2 * kIndex + 1, kCount - 1)];
      halved[kIndex] = hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
    });
    sum_lanes<divide_up(kCount, 2), kLanesOfSum / 2>(halved, sums);
  }
}

}  // namespace lacuna::LACUNA_TIER
