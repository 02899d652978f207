// ARMv8.2's instruction, which adds four products of signed bytes to each lane.
#pragma once

#include "kernels/matmul/input_block.h"

namespace lacuna::LACUNA_TIER {

HWY_INLINE WordVector add_quads(WordVector sums, OctetVector a, OctetVector b) {
  return WordVector(vdotq_s32(sums.raw, a.raw, b.raw));
}

/// What `add_step_quads` wants added to the weights: they are signed.
constexpr int kByteOffset = 0;

template <size_t kStep, class Input>
HWY_INLINE void add_step_quads(OctetVector weights, Input input, WordVector& sums) {
  const int8x16_t sixteen = load_bytes(Octets(), input.levels + kStep / 4 * 16).raw;
  sums.raw = vdotq_laneq_s32(sums.raw, weights.raw, sixteen, kStep % 4);
}

/// addend + x * factor. Left to itself, GCC takes a vector pipe to copy the factor to every lane.
HWY_INLINE FloatVector add_multiple(FloatVector x, float factor, FloatVector addend) {
  __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(addend.raw) : "w"(x.raw), "w"(factor));
  return addend;
}

/// The activations that a shuffle picks from.
constexpr size_t kTableBytes = 16;
HWY_INLINE OctetVector load_table(const uint8_t* levels) { return load_bytes(Octets(), levels); }

/// For an instruction that overwrites it. To copy a register would take one of the two vector
/// pipes of a Cortex-A76, and to load it takes neither.
template <class Vector>
HWY_INLINE Vector copy_of(const Vector& vector) {
  Vector copy;
  __asm__ volatile("ldr %q0, %1" : "=w"(copy.raw) : "m"(vector.raw));
  return copy;
}

}  // namespace lacuna::LACUNA_TIER
