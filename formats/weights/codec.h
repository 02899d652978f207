// The scalar meaning of every encoding. The kernels are held against it.
#pragma once

#include "formats/base/bytes.h"
#include "formats/weights/half.h"
#include "formats/weights/tensor.h"

namespace lacuna {

/// Writes the weights of `count` columns of a row, from `first_col` on. Pruned ones are zero.
void decode(const Tensor& tensor, size_t row, size_t first_col, size_t count, float* out);

/// Writes `count` stored values of a flat or compact tensor, scaled, with no regard to masks.
void decode_stored(const Tensor& tensor, size_t first, size_t count, float* out);

/// The mask of group number `group` of a flat tensor that has masks.
uint32_t flat_mask(const Tensor& tensor, size_t group);

/// The mask of a group within one row of a compact tensor.
uint32_t compact_mask(const Tensor& tensor, size_t row, size_t group);

/// Throws unless each mask of a compact tensor has N bits.
void check_compact_masks(const Tensor& tensor);

/// Value number `index` of a float type.
template <Dtype kDtype>
float decode_float(const uint8_t* values, size_t index) {
  static_assert(!info(kDtype).is_integer);
  const uint8_t* source = values + index * (info(kDtype).bits / 8);
  if constexpr (kDtype == Dtype::fp16) return fp16_to_float(load<uint16_t>(source));
  if constexpr (kDtype == Dtype::bf16) return bf16_to_float(load<uint16_t>(source));
  if constexpr (kDtype == Dtype::fp64) return static_cast<float>(load<double>(source));
  return load<float>(source);
}

/// Stores value number `index` of a float type.
void encode_float(Dtype dtype, float value, uint8_t* values, size_t index);

/// Stores value number `index` of an integer type, into zeroed bytes.
void encode_integer(Dtype dtype, int level, uint8_t* values, size_t index);

}  // namespace lacuna
