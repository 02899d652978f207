#include "formats/weights/packed_tensor.h"

#include <algorithm>

#include "formats/base/rounding.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"
#include "formats/weights/pattern.h"

namespace lacuna {

PackedTensor::PackedTensor(Encoding encoding, size_t rows, size_t cols)
    : bytes_(static_cast<size_t>(section_sizes(encoding, rows, cols).total())),
      view_(view_tensor(encoding, rows, cols, bytes_.data())) {}

PackedTensor PackedTensor::copy_of(const Tensor& tensor) {
  Encoding encoding = tensor.encoding;
  if (encoding.layout == Layout::flat && tensor.masks == nullptr) encoding.pattern = {};
  PackedTensor copy(encoding, tensor.rows, tensor.cols);
  const Sections sizes = section_sizes(encoding, tensor.rows, tensor.cols);
  uint8_t* end = std::copy_n(tensor.values, sizes.values, copy.bytes_.data());
  end = std::copy_n(tensor.scales, sizes.scales, end);
  std::copy_n(tensor.masks, sizes.masks, end);
  return copy;
}

void PackedTensor::copy_scales(const Tensor& from) {
  const uint64_t size = section_sizes(view_.encoding, view_.rows, view_.cols).scales;
  std::copy_n(from.scales, size, writable(view_.scales));
}

void PackedTensor::write_values(size_t row, const float* values) {
  const auto [dtype, layout, pattern, group_size] = view_.encoding;
  if (layout == Layout::flat) {
    for (size_t col = 0; col < view_.cols; ++col) {
      encode_float(dtype, values[col], bytes_.data(), row * view_.cols + col);
    }
  }
  if (pattern.m == 0) return;
  const size_t groups = view_.cols / pattern.m;
  for (size_t group = 0; group < groups; ++group, values += pattern.m) {
    uint32_t mask = kept_mask(values, pattern);
    write_mask(row, group, mask);
    if (layout == Layout::flat) continue;
    for (size_t slot = 0; slot < pattern.n; ++slot, mask &= mask - 1) {
      const float value = values[std::countr_zero(mask)];
      const size_t index = (row * groups + group) * pattern.n + slot;
      if (info(dtype).is_integer) {
        encode_integer(dtype, static_cast<int>(value), bytes_.data(), index);
      } else {
        encode_float(dtype, value, bytes_.data(), index);
      }
    }
  }
}

void PackedTensor::write_mask(size_t row, size_t group, uint32_t mask) {
  const uint32_t m = view_.encoding.pattern.m;
  const size_t first_bit = view_.encoding.layout == Layout::flat ? 0 : group * m;
  const size_t offset = view_.encoding.layout == Layout::flat
                            ? (row * (view_.cols / m) + group) * mask_word_bytes(m)
                            : row * divide_up(view_.cols, 8) + first_bit / 8;
  uint8_t* bytes = writable(view_.masks) + offset;
  for (mask <<= first_bit % 8; mask != 0; mask >>= 8) *bytes++ |= static_cast<uint8_t>(mask);
}

void PackedTensor::write_scaled(size_t row, const float* weights, const Grid& grid,
                                const RowScales& scales) {
  const size_t blocks = scales.sub_scales.size();
  std::vector<float> levels(blocks * grid.block_cols);
  for (size_t block = 0, col = 0; block < blocks; ++block) {
    const float inverse = scales.inverse_step(block);
    const size_t end = std::min(view_.cols, col + grid.block_cols);
    for (; col < end; ++col) levels[col] = grid.nearest(weights[col] * inverse);
  }
  if (view_.encoding.layout == Layout::compact) {
    for (size_t block = 0; block < blocks; ++block) {
      store(writable(view_.scales) + (row * blocks + block) * sizeof(float), scales.step(block));
    }
    return write_values(row, levels.data());
  }
  const tiled::RowWriter writer = tile_row(row);
  writer.write_row_scale(scales.scale);
  for (size_t col = 0; col < levels.size(); col += tiled::kBlockCols) {
    writer.write_block(col / tiled::kBlockCols, scales.sub_scales[col / grid.block_cols],
                       &levels[col]);
  }
}

void PackedTensor::write_stored(size_t row, const uint8_t* values) {
  const size_t size = view_.cols * info(view_.encoding.dtype).bits / 8;
  std::copy_n(values, size, &bytes_[row * size]);
}

tiled::RowWriter PackedTensor::tile_row(size_t row) { return {view_, row, bytes_.data()}; }

}  // namespace lacuna
