// Winograd's inner product (1968), which trades a multiplication for two additions:
//
//   x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1
//
// The last two terms are summed once for each token and once for each row, as their *shares*. The
// result is exact, since a narrow level and an activation's add up within a byte. It pays in a
// batch, where half of the pipes can only add. Step s of a block is paired with step s + 4.
//
// A tier that has it defines `winograd_share(levels)`, a token's share of a block.
#pragma once

#include "kernels/matmul/input_block.h"

#if !LACUNA_HAS_WINOGRAD
namespace lacuna::LACUNA_TIER {

HWY_INLINE int32_t winograd_share(const uint8_t* /*levels*/) { return 0; }

}  // namespace lacuna::LACUNA_TIER
#elif HWY_ARCH_X86
#include "kernels/x86/winograd.h"
#else
#include "kernels/arm/winograd.h"
#endif
