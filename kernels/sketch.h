// A *sketch* is a copy of a matrix in 2 bits, which gives an upper bound for each row's product.
//
// The rows, less their mean, are rotated as in rotated.h, and rounded. A row's scale makes its
// error orthogonal to it (RaBitQ: Gao and Long, 2024). So the error of a product is a sum of many
// terms of random signs. That is normal, with the row's *spread* times the input's norm as its
// deviation.
#pragma once

#include "formats/weights/rotated.h"
#include "kernels/attention_kernels.h"

namespace lacuna::sketch {

/// A tile has its 16 scales and its 16 spreads, and then two planes for each block.
constexpr size_t kHeadBytes = 2 * rotated::kScalesBytes;
constexpr size_t kBlockBytes = 2 * tiled::kPlaneBytes;
constexpr size_t kMaxCols = 16384;

static constexpr size_t tile_bytes(size_t cols) {
  return kHeadBytes + rotated::padded_cols(cols) / tiled::kBlockCols * kBlockBytes;
}

/// Its input is quantized as for rotated weights of this type.
constexpr Encoding kInputEncoding{Dtype::int3, Layout::rotated};

struct Making {
  const Tensor* weights;  ///< If they are rotated, they keep their own factors.
  /// [padded cols] each: what a column is multiplied by before the transform, and what is taken
  /// from it afterwards.
  const float* column_scales;
  const float* rotated_mean;
  uint8_t* tiles;
  float* scratch;  ///< [17 x padded cols]
};

static constexpr size_t scratch_size(size_t cols) {
  return (tiled::kTileRows + 1) * rotated::padded_cols(cols);
}

/// bounds[row] = offset + the rounded row's product + margin x the row's spread
struct Bounding {
  const uint8_t* quantized;  ///< One token.
  float offset;
  float margin;
  float* bounds;
};

struct Product {
  const uint8_t* tiles;
  size_t cols;
  const Bounding* inputs;
  size_t count;
  Fetching fetching;
};

}  // namespace lacuna::sketch
