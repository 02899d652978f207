#pragma once

#include "kernels/simd.h"

namespace lacuna::LACUNA_TIER {

/// e^x within 3e-7, for x up to 80. Below -60 it stays at e^-60: Highway's Exp takes twice the
/// instructions to be right there, and gives subnormal numbers, which are slow to multiply.
HWY_INLINE FloatVector fading_exp(FloatVector x) {
  const Floats d;
  const hn::RebindToSigned<Floats> integers;
  x = hn::Max(x, hn::Set(d, -60.0F));

  // x = n ln 2 + r.
  const FloatVector rounder = hn::Set(d, kRounder);
  const FloatVector shifted = hn::MulAdd(x, hn::Set(d, 1.44269504F), rounder);
  const FloatVector n = hn::Sub(shifted, rounder);
  FloatVector r = hn::NegMulAdd(n, hn::Set(d, 0.693359375F), x);
  r = hn::NegMulAdd(n, hn::Set(d, -2.12194440e-4F), r);

  // Of the polynomials of degree 5 that are 1 at 0, this has the smallest relative error.
  FloatVector series = hn::Set(d, 0.00829027221F);
  constexpr float kTerms[] = {0.0418981612F, 0.166676387F, 0.499991477F, 0.999999702F, 1};
  unroll<5>([&]<size_t kTerm>() { series = hn::MulAdd(series, r, hn::Set(d, kTerms[kTerm])); });
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(integers, shifted));
  return hn::BitCast(d, hn::Add(hn::BitCast(integers, series), exponent));
}

/// The same for any x, with e^80 as its limit.
HWY_INLINE FloatVector clamped_exp(FloatVector x) {
  return fading_exp(hn::Min(x, hn::Set(Floats(), 80.0F)));
}

}  // namespace lacuna::LACUNA_TIER
