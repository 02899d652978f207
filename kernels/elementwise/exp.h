#pragma once

#include "kernels/simd.h"

namespace lacuna::LACUNA_TIER {

/// Of the polynomials of degree 5 that are 1 at 0, this has the smallest relative error.
constexpr float kExpTerms[] = {0.00829027221F, 0.0418981612F, 0.166676387F,
                               0.499991477F,   0.999999702F,  1};

/// e^x within 3e-7, for x up to 80. Below -60 it stays at e^-60: Highway's Exp takes twice the
/// instructions to be right there, and gives subnormal numbers, which are slow to multiply.
///
/// Each operation waits for the one before it, so several vectors take them in turns.
template <size_t kCount>
HWY_INLINE void fading_exp(FloatVector (&x)[kCount]) {
  const Floats d;
  const hn::RebindToSigned<Floats> integers;

  // x = n ln 2 + r.
  const FloatVector rounder = hn::Set(d, kRounder);
  FloatVector shifted[kCount];
  FloatVector r[kCount];
  unroll<kCount>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
    r[kIndex] = hn::Max(x[kIndex], hn::Set(d, -60.0F));
    shifted[kIndex] = hn::MulAdd(r[kIndex], hn::Set(d, 1.44269504F), rounder);
  });
  unroll<kCount>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
    const FloatVector n = hn::Sub(shifted[kIndex], rounder);
    r[kIndex] = hn::NegMulAdd(n, hn::Set(d, 0.693359375F), r[kIndex]);
    r[kIndex] = hn::NegMulAdd(n, hn::Set(d, -2.12194440e-4F), r[kIndex]);
    x[kIndex] = hn::Set(d, kExpTerms[0]);
  });

  unroll_both<5, kCount>([&]<size_t kTerm, size_t kIndex>() LACUNA_INLINE_LAMBDA {
    x[kIndex] = hn::MulAdd(x[kIndex], r[kIndex], hn::Set(d, kExpTerms[1 + kTerm]));
    if constexpr (kCount > 1) pin(x[kIndex]);
  });
  unroll<kCount>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
    const auto exponent = hn::ShiftLeft<23>(hn::BitCast(integers, shifted[kIndex]));
    x[kIndex] = hn::BitCast(d, hn::Add(hn::BitCast(integers, x[kIndex]), exponent));
  });
}

HWY_INLINE FloatVector fading_exp(FloatVector x) {
  FloatVector one[] = {x};
  fading_exp(one);
  return one[0];
}

}  // namespace lacuna::LACUNA_TIER
