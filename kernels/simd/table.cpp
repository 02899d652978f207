#include "kernels/simd/tier.h"

namespace lacuna::LACUNA_TIER {

extern const Kernels kKernels{.quantized_bytes = quantized_bytes,
                              .quantize = quantize,
                              .multiply_tiles = multiply_tiles,
                              .multiply_rows = multiply_rows,
                              .store_kv = store_kv,
                              .attend = attend,
                              .rms_norm = rms_norm,
                              .rotate = rotate,
                              .swiglu = swiglu,
                              .add = add,
                              .are_finite = are_finite,
                              .read_memory = read_memory};

}  // namespace lacuna::LACUNA_TIER
