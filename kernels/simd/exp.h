#pragma once

#include "kernels/simd/tier.h"

namespace lacuna::LACUNA_TIER {

/// e^x within 3e-7, with x clamped to [-60, 80]. Highway's Exp takes twice the instructions to be
/// right beyond that, and gives subnormal numbers, which are slow to multiply.
HWY_INLINE FloatVector clamped_exp(FloatVector x) {
  const Floats d;
  const hn::RebindToSigned<Floats> integers;
  x = hn::Min(hn::Max(x, hn::Set(d, -60.0F)), hn::Set(d, 80.0F));

  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n, and leaves it in the low bits.
  const FloatVector rounder = hn::Set(d, 0x1.8p23F);
  const FloatVector shifted = hn::MulAdd(x, hn::Set(d, 1.44269504F), rounder);
  const FloatVector n = hn::Sub(shifted, rounder);
  FloatVector r = hn::NegMulAdd(n, hn::Set(d, 0.693359375F), x);
  r = hn::NegMulAdd(n, hn::Set(d, -2.12194440e-4F), r);

  FloatVector series = hn::Set(d, 1.0F / 720);
  constexpr float kTaylor[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1, 1};
  unroll<6>([&]<size_t kTerm>() { series = hn::MulAdd(series, r, hn::Set(d, kTaylor[kTerm])); });
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(integers, shifted));
  return hn::BitCast(d, hn::Add(hn::BitCast(integers, series), exponent));
}

}  // namespace lacuna::LACUNA_TIER
