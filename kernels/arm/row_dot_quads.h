// Sums along rows of rotated weights, with ARMv8.2's dot product.
#pragma once

#include "kernels/arm/quads.h"
#include "kernels/matmul/rotated_input.h"

namespace lacuna::LACUNA_TIER {

/// The sums that the registers hold: so many vectors of rows, by so many tokens.
constexpr size_t kGroupVectors = 4;
constexpr size_t kGroupTokens = 4;

using RowInput = TokenBlock<1>;
/// The weights are signed.
constexpr int kByteOffset = 0;

template <size_t kStep>
HWY_INLINE void add_step_quads(OctetVector weights, RowInput input, WordVector& sums) {
  const int8x16_t sixteen = load_bytes(Octets(), input.levels + kStep / 4 * 16).raw;
  sums.raw = vdotq_laneq_s32(sums.raw, weights.raw, sixteen, kStep % 4);
}

}  // namespace lacuna::LACUNA_TIER

#include "kernels/matmul/row_dot_quads.h"
