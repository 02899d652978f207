// Stored numbers to floats.
#pragma once

#include "kernels/simd.h"

namespace lacuna::LACUNA_TIER {

#if defined(__F16C__) || defined(__ARM_FP16_FORMAT_IEEE)
constexpr bool kHasFp16 = true;
#else
constexpr bool kHasFp16 = false;
#endif

template <Dtype kDtype>
constexpr size_t kBitsOf = info(kDtype).bits;

/// Highway's emulation turns infinities and NaNs into ordinary numbers, which would hide damage.
template <class D>
HWY_INLINE hn::Vec<D> widen_fp16_by_bits(D d, const uint8_t* source) {
  const hn::RebindToSigned<D> words;
  const auto half = hn::PromoteTo(words, load_bytes(hn::Rebind<uint16_t, D>(), source));
  const auto magnitude = hn::And(half, hn::Set(words, 0x7FFF));
  const auto normal = hn::Add(hn::ShiftLeft<13>(magnitude), hn::Set(words, (127 - 15) << 23));
  const auto subnormal = hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, 0x1p-24F));
  const auto special =
      hn::IfThenElseZero(hn::Gt(magnitude, hn::Set(words, 0x7BFF)), hn::Set(words, 0x7F800000));
  const auto bits = hn::IfThenElse(hn::Lt(magnitude, hn::Set(words, 0x0400)),
                                   hn::BitCast(words, subnormal), hn::Or(normal, special));
  return hn::BitCast(d, hn::Or(bits, hn::ShiftLeft<16>(hn::Xor(half, magnitude))));
}

template <class D>
HWY_INLINE hn::Vec<D> widen_int4(D d, const uint8_t* values, size_t index) {
  constexpr size_t kCount = hn::MaxLanes(d);
  static_assert(kCount <= 8);
  uint64_t bits = 0;
  __builtin_memcpy(&bits, values + index / 2, kCount / 2);
  if (index % 2 != 0) bits = (bits | uint64_t{values[index / 2 + kCount / 2]} << 4 * kCount) >> 4;

  // Each lane moves its nibble to the top; the way back extends the sign.
  const hn::RebindToSigned<D> words;
  const auto shifts = hn::Sub(hn::Set(words, 28), hn::ShiftLeft<2>(lane_numbers(words)));
  const auto top = hn::Shl(hn::Set(words, static_cast<int32_t>(bits)), shifts);
  return hn::ConvertTo(d, hn::ShiftRight<28>(top));
}

/// One vector of `values`, from number `index` on. Integers come without their scale.
template <Dtype kDtype, class D>
HWY_INLINE hn::Vec<D> widen(D d, const uint8_t* values, size_t index) {
  const uint8_t* source = values + index * (kBitsOf<kDtype> / 8);
  if constexpr (kDtype == Dtype::fp32) {
    return load_bytes(d, source);
  } else if constexpr (kDtype == Dtype::fp16 && kHasFp16) {
    return hn::PromoteTo(d, load_bytes(hn::Rebind<hwy::float16_t, D>(), source));
  } else if constexpr (kDtype == Dtype::fp16) {
    return widen_fp16_by_bits(d, source);
  } else if constexpr (kDtype == Dtype::bf16) {
    const auto halves = load_bytes(hn::Rebind<uint16_t, D>(), source);
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), halves)));
  } else if constexpr (kDtype == Dtype::int8) {
    const auto levels = load_bytes(hn::Rebind<int8_t, D>(), source);
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), levels));
  } else if constexpr (kDtype == Dtype::int4) {
    return widen_int4(d, values, index);
  } else {
    static_assert(kDtype == Dtype::fp64);
    // 32-bit NEON has no doubles; elsewhere the compiler makes vectors of this.
    float lanes[hn::MaxLanes(d)];
    for (size_t i = 0; i < hn::MaxLanes(d); ++i) {
      lanes[i] = static_cast<float>(load_scalar<double>(source + i * sizeof(double)));
    }
    return hn::LoadU(d, lanes);
  }
}

}  // namespace lacuna::LACUNA_TIER
