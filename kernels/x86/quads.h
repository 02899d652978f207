// VNNI's instruction, which adds four products of an unsigned and a signed byte to each lane.
#pragma once

#include "kernels/matmul/input_block.h"

namespace lacuna::LACUNA_TIER {

/// Highway 1.0.3 lacks this. With the intrinsic, GCC 12 copies each sum to another register and
/// back.
HWY_INLINE WordVector add_quads(WordVector sums, OctetVector from_zero, OctetVector with_sign) {
  auto raw = sums.raw;
#if defined(__AVX512VNNI__)
  __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(from_zero.raw), "v"(with_sign.raw));
#else
  __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0"
                   : "+x"(raw)
                   : "x"(from_zero.raw), "x"(with_sign.raw));
#endif
  return WordVector{raw};
}

/// What `add_step_quads` wants added to the weights: they must be unsigned.
constexpr int kByteOffset = 128;

template <size_t kStep, class Input>
HWY_INLINE void add_step_quads(OctetVector weights, Input input, WordVector& sums) {
  sums = add_quads(sums, weights, input.broadcast_step(kStep));
}

HWY_INLINE FloatVector add_multiple(FloatVector x, float factor, FloatVector addend) {
  return hn::MulAdd(x, hn::Set(Floats(), factor), addend);
}

/// The activations that a shuffle picks from. A Zen 5 takes far longer to broadcast 16.
constexpr size_t kTableBytes = 8;
HWY_INLINE OctetVector load_table(const uint8_t* levels) {
  return hn::BitCast(Octets(), hn::Set(hn::ScalableTag<int64_t>(), load_scalar<int64_t>(levels)));
}

/// For an instruction that overwrites it. To copy a register costs nothing here.
template <class Vector>
HWY_INLINE Vector copy_of(const Vector& vector) {
  return vector;
}

}  // namespace lacuna::LACUNA_TIER
