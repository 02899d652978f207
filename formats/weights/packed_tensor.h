#pragma once

#include <vector>

#include "formats/base/bytes.h"
#include "formats/weights/grid.h"
#include "formats/weights/rotated_tiles.h"
#include "formats/weights/tile_rows.h"

namespace lacuna {

/// The bytes of one tensor, written a row at a time. Rows must obey the pattern, and the groups of
/// a flat or compact one must divide a row.
class PackedTensor {
 public:
  /// Rows may be written at once if they are in different runs of this many.
  static constexpr size_t kRowsPerWriter = 16;

  PackedTensor(Encoding encoding, size_t rows, size_t cols);
  /// The same bytes, less a mask that was set aside.
  static PackedTensor copy_of(const Tensor& tensor);

  [[nodiscard]] const Tensor& view() const { return view_; }
  [[nodiscard]] Bytes bytes() const { return bytes_; }

  /// For a float type, the weights; for a compact integer type, the levels.
  void write_values(size_t row, const float* values);
  /// For an integer type: the nearest levels under these scales.
  void write_scaled(size_t row, const float* weights, const Grid& grid, const RowScales& scales);
  /// For a dense, flat float type: a row's bytes.
  void write_stored(size_t row, const uint8_t* values);
  /// For the tiled layout.
  tiled::RowWriter tile_row(size_t row);
  /// For the rotated layout.
  rotated::Writer rotated_writer() { return {view_, bytes_.data()}; }
  void copy_scales(const Tensor& from);

  PackedTensor(PackedTensor&&) = default;
  PackedTensor& operator=(PackedTensor&&) = default;

 private:
  uint8_t* writable(const uint8_t* section) { return bytes_.data() + (section - bytes_.data()); }
  void write_mask(size_t row, size_t group, uint32_t mask);

  std::vector<uint8_t> bytes_;
  Tensor view_;
};

}  // namespace lacuna
