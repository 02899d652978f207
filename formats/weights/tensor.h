// How weights are stored. Plain data, because every kernel tier includes it.
// docs/format.md describes the bytes.
#pragma once

#include "formats/weights/types.h"

namespace lacuna {

/// The values are the codes in a blob's header.
enum class Layout : uint8_t {
  flat = 0,     ///< Version 1 and safetensors: every value, row by row, perhaps with masks.
  compact = 1,  ///< Only the kept values, row by row, with a bit for each column.
  tiled = 2,    ///< Integers, 16 rows interleaved: dense, 2:4 or 4:8. See tiled.h.
  rotated = 3,  ///< Dense integer tiles of weights in another basis. See rotated.h.
};

struct Encoding {
  Dtype dtype = Dtype::fp32;
  Layout layout = Layout::flat;
  Pattern pattern = {};
  /// For flat and compact integers, the stored values to a scale, where 0 is all. For tiles, the
  /// columns of a long group, or else 0.
  size_t group_size = 0;
  bool operator==(const Encoding&) const = default;
};

/// A checked view of a matrix, or of a vector as one row. The pointers have no alignment.
struct Tensor {
  Encoding encoding;
  size_t rows = 0;
  size_t cols = 0;
  const uint8_t* values = nullptr;
  const uint8_t* scales = nullptr;  ///< Flat and compact integers only.
  const uint8_t* masks = nullptr;   ///< Null if the values alone tell all.
};

}  // namespace lacuna
