#include "kernels/simd/tier.h"
#include "kernels/tier_tables.h"

namespace lacuna::LACUNA_TIER {

const Kernels kKernels{.quantize = quantize,
                       .multiply_tiles = multiply_tiles,
                       .multiply_rows = multiply_rows,
                       .remember = remember,
                       .attend = attend,
                       .rms_norm = rms_norm,
                       .rotate = rotate,
                       .swiglu = swiglu,
                       .add = add,
                       .are_finite = are_finite,
                       .read_memory = read_memory};

}  // namespace lacuna::LACUNA_TIER
