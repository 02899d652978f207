// AVX-512's instruction that spreads numbers over the lanes of a mask. Highway 1.0.3 lacks it.
#pragma once

#include "kernels/simd.h"

namespace lacuna::LACUNA_TIER {

/// The first of `kept` go to the lanes whose bits are set in `mask`. The others are zero.
template <class Vector>
HWY_INLINE Vector expand(Vector kept, uint16_t mask) {
  return Vector{_mm512_maskz_expand_ps(mask, kept.raw)};
}

}  // namespace lacuna::LACUNA_TIER
