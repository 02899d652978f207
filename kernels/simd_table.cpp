#include "kernels/matmul/input_block.h"

namespace lacuna::LACUNA_TIER {

using namespace LACUNA_FLOAT_TIER;

extern const Kernels kKernels{.largest_narrow_level = largest_input_level(InputForm::narrow),
                              .quantized_bytes = quantized_bytes,
                              .quantize = quantize,
                              .multiply_tiles = multiply_tiles,
                              .multiply_rows = multiply_rows,
                              .make_sketch = make_sketch,
                              .bound_rows = bound_rows,
                              .add_outer_products = add_outer_products,
                              .float_attention = &kFloatAttention,
                              .integer_attention = &kIntegerAttention,
                              .convolve = convolve,
                              .delta_rule = delta_rule,
                              .rms_norm = rms_norm,
                              .rotate = rotate,
                              .activate = activate,
                              .soft_cap = soft_cap,
                              .add = add,
                              .scale = scale,
                              .are_finite = are_finite,
                              .group_maxima = group_maxima,
                              .sum_exponentials = sum_exponentials,
                              .read_memory = read_memory,
                              .repeat_dots = repeat_dots};

}  // namespace lacuna::LACUNA_TIER
