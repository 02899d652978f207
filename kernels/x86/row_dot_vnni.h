// Sums along rows of rotated weights, with VNNI.
#pragma once

#include "kernels/matmul/rotated_input.h"
#include "kernels/x86/quads.h"

namespace lacuna::LACUNA_TIER {

/// The sums that the registers hold: so many vectors of rows, by so many tokens. This shape takes
/// the fewest loads, each of which costs an Ice Lake a quarter of a cycle.
constexpr size_t kGroupVectors = kRegisters / 8;
constexpr size_t kGroupTokens = 6;

using RowInput = TokenBlock<1>;

}  // namespace lacuna::LACUNA_TIER

#include "kernels/matmul/row_dot_quads.h"
