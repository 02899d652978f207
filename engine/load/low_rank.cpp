#include "engine/load/low_rank.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "formats/base/error.h"
#include "formats/weights/codec.h"
#include "formats/weights/half.h"

namespace lacuna {
namespace {

Encoding merged_encoding(Dtype base) {
  if (info(base).is_integer) return {Dtype::int8, Layout::tiled};
  return {info(base).bits > 16 ? Dtype::fp32 : Dtype::fp16};
}

/// Each block's largest weight is at most the largest level. With 8 bits, a search gains little.
RowScales plain_scales(std::span<const float> weights, const Grid& grid) {
  std::vector<float> largest(divide_up(weights.size(), grid.block_cols));
  for (size_t col = 0; col < weights.size(); ++col) {
    float& of_block = largest[col / grid.block_cols];
    of_block = std::max(of_block, std::abs(weights[col]));
  }
  const float of_row = std::max(std::ranges::max(largest), 1e-30F);
  RowScales scales{.scale = of_row / (grid.highest * INT8_MAX), .sub_scales = {}};
  for (const float of_block : largest) {
    scales.sub_scales.push_back(static_cast<int8_t>(std::ceil(of_block / of_row * INT8_MAX)));
  }
  return scales;
}

/// Rows [first, first + count) of a matrix, or of its transpose.
std::vector<float> decode_rows(const Tensor& tensor, bool is_transposed, size_t first,
                               size_t count) {
  const size_t width = is_transposed ? tensor.rows : tensor.cols;
  std::vector<float> numbers(count * width);
  for (size_t row = 0; row < count; ++row) {
    if (!is_transposed) decode(tensor, first + row, 0, width, &numbers[row * width]);
    for (size_t col = 0; is_transposed && col < width; ++col) {
      decode(tensor, col, first + row, 1, &numbers[row * width + col]);
    }
  }
  return numbers;
}

PackedTensor merge_band(const ModelTensor& base, const LowRankUpdate& update, size_t first_row,
                        size_t rows) {
  const size_t cols = base.spec.cols;
  const size_t rank = update.down.rows;
  const bool is_transposed = update.is_transposed;
  std::vector<float> sums = base.decode_band(first_row, rows);
  const std::vector<float> shares =
      decode_rows(is_transposed ? update.down : update.up, is_transposed, first_row, rows);
  const std::vector<float> directions =
      decode_rows(is_transposed ? update.up : update.down, is_transposed, 0, rank);
  PackedTensor band(merged_encoding(base.tensor.encoding.dtype), rows, cols);
  const Dtype dtype = band.view().encoding.dtype;
  const Grid grid({Dtype::int8, Layout::tiled}, cols);
  for (size_t row = 0; row < rows; ++row) {
    const std::span weights(&sums[row * cols], cols);
    for (size_t i = 0; i < rank; ++i) {
      const float share = update.scale * shares[row * rank + i];
      for (size_t col = 0; col < cols; ++col) weights[col] += share * directions[i * cols + col];
    }
    const float limit = dtype == Dtype::fp16 ? kLargestFp16 : FLT_MAX;
    if (!std::ranges::all_of(weights,
                             [limit](float weight) { return std::abs(weight) <= limit; })) {
      fail(ErrorKind::numeric, "with the adapter, ", base.spec.name, " is NaN or overflows in row ",
           first_row + row);
    }
    if (info(dtype).is_integer) {
      band.write_scaled(row, weights.data(), grid, plain_scales(weights, grid));
    } else {
      band.write_values(row, weights.data());
    }
  }
  return band;
}

}  // namespace

void add_update(ModelTensor& tensor, const LowRankUpdate& update) {
  tensor.make = [base = tensor, update](size_t first_row, size_t rows) {
    return merge_band(base, update, first_row, rows);
  };
  tensor.tensor = {merged_encoding(tensor.tensor.encoding.dtype), tensor.spec.rows,
                   tensor.spec.cols};
}

}  // namespace lacuna
