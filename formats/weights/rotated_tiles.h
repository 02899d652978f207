// Reads and writes tensors in the rotated layout.
#pragma once

#include <array>
#include <span>

#include "formats/weights/rotated.h"

namespace lacuna::rotated {

/// Writes the weights of some columns of a row, as they are without the rotation.
void decode(const Tensor& tensor, size_t row, size_t first_col, size_t count, float* out);

float row_scale(const Tensor& tensor, size_t row);

/// Whether one rotated input serves both.
bool have_same_factors(const Tensor& a, const Tensor& b);

/// One block of a tile.
struct Block {
  std::array<uint8_t, kTileRows> choices{};  ///< Of each row's sub-scale, in the format's list.
  std::array<std::array<int32_t, kTileRows>, kBlockCols> levels{};
};

/// Threads may write different tiles at once. Here, `row` is the first of a tile.
class Writer {
 public:
  /// `values` are those of `tensor`, and must be zero.
  Writer(const Tensor& tensor, uint8_t* values)
      : format_(*find_format(tensor.encoding.dtype)), cols_(tensor.cols), values_(values) {}

  /// They must be exact in bf16.
  void write_factors(std::span<const float> factors) const;
  void write_scales(size_t row, const float* scales) const;
  void write_block(size_t row, size_t index, const Block& block) const;

 private:
  const Format& format_;
  size_t cols_;
  uint8_t* values_;
};

}  // namespace lacuna::rotated
