// Sums along rows of rotated weights, with VNNI.
#pragma once

#include "kernels/simd/rotated_input.h"

namespace lacuna::LACUNA_TIER {

/// The sums that the registers hold: so many vectors of rows, by so many tokens.
constexpr size_t kGroupVectors = 2;
constexpr size_t kGroupTokens = 8;

using RowInput = TokenBlock<1>;
/// The weights must be unsigned.
constexpr int kByteOffset = 128;

/// With the intrinsic, GCC 12 copies each sum to another register and back.
template <size_t kStep>
HWY_INLINE void add_step_quads(OctetVector weights, RowInput input, WordVector& sums) {
  auto raw = sums.raw;
  __asm__("vpdpbusd %2, %1, %0"
          : "+v"(raw)
          : "v"(weights.raw), "v"(input.broadcast_step(kStep).raw));
  sums.raw = raw;
}

}  // namespace lacuna::LACUNA_TIER

#include "kernels/simd/row_dot_quads.h"
