// Sums along rows of rotated weights, with ARMv8.2's dot product.
#pragma once

#include "kernels/arm/quads.h"
#include "kernels/matmul/rotated_input.h"

namespace lacuna::LACUNA_TIER {

/// The sums that the registers hold: so many vectors of rows, by so many tokens.
constexpr size_t kGroupVectors = 4;
constexpr size_t kGroupTokens = 4;

using RowInput = TokenBlock<1>;

}  // namespace lacuna::LACUNA_TIER

#include "kernels/matmul/row_dot_quads.h"
