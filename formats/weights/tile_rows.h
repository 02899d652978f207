// Reads and writes one row of a tensor in the tiled layout.
#pragma once

#include <array>

#include "formats/weights/tiled.h"

namespace lacuna::tiled {

/// One row's part of a span. A format uses as much of the arrays as it needs.
struct RowSpan {
  uint16_t scale;          ///< fp16
  uint16_t minimum_scale;  ///< fp16
  uint8_t sub_scales[16];  ///< By group. Those of 8 bits are in two's complement.
  uint8_t minimum_sub_scales[16];
  uint8_t codes[256];  ///< By column.
};

/// Where a row's bytes are within its tensor. It is worked out once for all the row's blocks.
struct RowPlace {
  RowPlace(const Tensor& tensor, size_t row);

  [[nodiscard]] size_t row_scale() const { return tile + lane * sizeof(float); }
  [[nodiscard]] size_t span(size_t index) const { return first_span + index * span_size; }
  [[nodiscard]] size_t span_scale(size_t index) const {
    return span(index) + lane * sizeof(uint16_t);
  }
  /// Block number `within` of span number `index`.
  [[nodiscard]] size_t block(size_t index, size_t within) const {
    return span(index) + span_head_bytes(format) + within * block_size;
  }

  const TileFormat& format;
  size_t lane;  ///< The row's number within its tile.
  size_t tile;
  size_t first_span;
  size_t span_size;
  size_t block_size;
  size_t positions;                      ///< Within a sparse block.
  std::array<CodePart, 3> code_parts{};  ///< Those of the first step. The last ones may be empty.
};

class RowReader {
 public:
  RowReader(const Tensor& tensor, size_t row) : place_(tensor, row), values_(tensor.values) {}

  /// The weights of a block's columns.
  [[nodiscard]] std::array<float, kBlockCols> read_block(size_t index) const;

 private:
  [[nodiscard]] std::array<int8_t, kBlockCols> read_levels(const uint8_t* block) const;
  [[nodiscard]] int read_sub_scale(const uint8_t* block, size_t group, bool of_minimums) const;

  RowPlace place_;
  const uint8_t* values_;
};

class RowWriter {
 public:
  /// `values` are those of `tensor`. The row's bytes must be zero.
  RowWriter(const Tensor& tensor, size_t row, uint8_t* values)
      : place_(tensor, row), values_(values) {}

  /// For a format with row scales.
  void write_row_scale(float scale) const;
  /// For the same. The 32 levels must be the format's, and obey its pattern.
  void write_block(size_t index, int8_t sub_scale, const float* levels) const;

  /// For the other formats.
  void write_span(size_t index, const RowSpan& span) const;

 private:
  void write_codes(uint8_t* block, const uint8_t* codes) const;
  void write_sub_scale(uint8_t* block, size_t group, bool of_minimums, uint8_t sub_scale) const;

  RowPlace place_;
  uint8_t* values_;
};

}  // namespace lacuna::tiled
