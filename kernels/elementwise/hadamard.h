// The stages of the Walsh-Hadamard transform: between vectors, and within one.
#pragma once

#include "kernels/matmul/input_block.h"

namespace lacuna::LACUNA_TIER {

template <size_t kCount>
HWY_INLINE void transform_across(FloatVector (&vectors)[kCount]) {
  unroll<__builtin_ctz(kCount)>([&]<size_t kStage>() LACUNA_INLINE_LAMBDA {
    unroll<kCount>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
      if constexpr ((kIndex >> kStage) % 2 == 0) {
        FloatVector& partner = vectors[kIndex + (1 << kStage)];
        const FloatVector difference = hn::Sub(vectors[kIndex], partner);
        vectors[kIndex] = hn::Add(vectors[kIndex], partner);
        partner = difference;
      }
    });
  });
}

HWY_INLINE FloatVector transform_lanes(FloatVector x) {
  const Floats d;
  const Words words;
  unroll<__builtin_ctz(kLanes)>([&]<size_t kStage>() LACUNA_INLINE_LAMBDA {
    const WordVector bit = hn::Set(words, 1 << kStage);
    const WordVector is_second = hn::And(lane_numbers(words), bit);
    const FloatVector signs =
        hn::Xor(hn::Set(d, 1), hn::BitCast(d, hn::ShiftLeft<31 - kStage>(is_second)));
    FloatVector partners;
    if constexpr (kStage == 0) {
      partners = hn::Shuffle2301(x);
    } else if constexpr (kStage == 1) {
      partners = hn::Shuffle1032(x);
    } else {
      partners = hn::TableLookupLanes(x, hn::IndicesFromVec(d, hn::Xor(lane_numbers(words), bit)));
    }
    x = hn::MulAdd(x, signs, partners);
  });
  return x;
}

}  // namespace lacuna::LACUNA_TIER
