#include "formats/weights/rotated_tiles.h"

#include <algorithm>
#include <cstring>

#include "formats/base/bytes.h"
#include "formats/weights/hadamard.h"
#include "formats/weights/half.h"

namespace lacuna::rotated {
namespace {

/// A byte for each of a step's four slots, which move as one word.
constexpr uint32_t kEachSlot = 0x01010101;

/// Calls `visit(part, first_bit, mask)` for each part of a step's codes.
template <class Visit>
void for_each_part(const Format& format, size_t step, const Visit& visit) {
  for (unsigned first_bit = 0; first_bit < format.bits;) {
    const tiled::CodePart part = code_part(format.bits, step, first_bit);
    visit(part, first_bit, ((1U << part.width) - 1) * kEachSlot);
    first_bit += part.width;
  }
}

/// Where a block's span and its planes are within its tile.
std::pair<size_t, size_t> place_of_block(const Format& format, size_t index) {
  const size_t span = kScalesBytes + index / 2 * span_bytes(format);
  return {span, span + span_head_bytes(format) + index % 2 * block_bytes(format)};
}

/// Gives sub-scale x level for each column of one row's block.
void read_block(const Format& format, const uint8_t* tile, size_t lane, size_t index,
                int32_t* products) {
  const auto [span, offset] = place_of_block(format, index);
  const uint8_t* planes = tile + offset + lane * kSlots;
  const unsigned choice = has_sub_scales(format) ? tile[span + lane] >> index % 2 * 4 & 0xF : 0;
  for (size_t step = 0; step < kSteps; ++step) {
    uint32_t codes = 0;
    for_each_part(format, step, [&](tiled::CodePart part, unsigned first_bit, uint32_t mask) {
      codes |= (load<uint32_t>(planes + part.plane_offset) >> part.shift & mask) << first_bit;
    });
    for (size_t slot = 0; slot < kSlots; ++slot, codes >>= 8) {
      *products++ = format.sub_scales[choice] * (static_cast<int8_t>(codes) - code_offset(format));
    }
  }
}

}  // namespace

const Format* find_format(Dtype dtype) {
  const auto found = std::ranges::find(kFormats, dtype, &Format::dtype);
  return found == kFormats.end() ? nullptr : &*found;
}

float row_scale(const Tensor& tensor, size_t row) {
  const size_t tile = tile_offset(*find_format(tensor.encoding.dtype), tensor.cols, row);
  return load<float>(tensor.values + tile + row % kTileRows * sizeof(float));
}

void decode(const Tensor& tensor, size_t row, size_t first_col, size_t count, float* out) {
  const Format& format = *find_format(tensor.encoding.dtype);
  const uint8_t* tile = tensor.values + tile_offset(format, tensor.cols, row);
  const size_t lane = row % kTileRows;
  const auto scale = row_scale(tensor, row);
  const size_t end_col = first_col + count;
  // In integers, so that every machine gives the same.
  std::array<int32_t, kWidestTransform> sums{};
  for (size_t start = first_col / sums.size() * sums.size(); start < end_col;) {
    const size_t width = transform_cols(start, tensor.cols);
    for (size_t at = 0; at < width; at += kBlockCols) {
      read_block(format, tile, lane, (start + at) / kBlockCols, &sums[at]);
    }
    hadamard(std::span(sums).first(width));
    for (size_t col = std::max(start, first_col); col < std::min(start + width, end_col); ++col) {
      const float factor = bf16_to_float(load<uint16_t>(tensor.values + col * sizeof(uint16_t)));
      out[col - first_col] = static_cast<float>(sums[col - start]) * scale * factor;
    }
    start += width;
  }
}

bool have_same_factors(const Tensor& a, const Tensor& b) {
  return a.cols == b.cols &&
         (a.values == b.values || std::memcmp(a.values, b.values, factors_bytes(a.cols)) == 0);
}

void Writer::write_factors(std::span<const float> factors) const {
  for (size_t col = 0; col < cols_; ++col) {
    store(values_ + col * sizeof(uint16_t), float_to_bf16(factors[col]));
  }
}

void Writer::write_scales(size_t row, const float* scales) const {
  std::memcpy(values_ + tile_offset(format_, cols_, row), scales, kScalesBytes);
}

void Writer::write_block(size_t row, size_t index, const Block& block) const {
  uint8_t* tile = values_ + tile_offset(format_, cols_, row);
  const auto [span, offset] = place_of_block(format_, index);
  for (size_t lane = 0; has_sub_scales(format_) && lane < kTileRows; ++lane) {
    uint8_t& both = tile[span + lane];
    both =
        static_cast<uint8_t>((both & 0xF0 >> index % 2 * 4) | block.choices[lane] << index % 2 * 4);
  }
  const int to_code = code_offset(format_);
  std::array<uint32_t, kSteps * kTileRows> planes{};
  for (size_t step = 0; step < kSteps; ++step) {
    std::array<uint32_t, kTileRows> codes{};
    for (size_t slot = 0; slot < kSlots; ++slot) {
      for (size_t lane = 0; lane < kTileRows; ++lane) {
        const int code = block.levels[step * kSlots + slot][lane] + to_code;
        codes[lane] |= (static_cast<uint32_t>(code) & 0xFF) << 8 * slot;
      }
    }
    for_each_part(format_, step, [&](tiled::CodePart part, unsigned first_bit, uint32_t mask) {
      uint32_t* plane = &planes[part.plane_offset / kSlots];
      for (size_t lane = 0; lane < kTileRows; ++lane) {
        plane[lane] |= (codes[lane] >> first_bit & mask) << part.shift;
      }
    });
  }
  std::memcpy(tile + offset, planes.data(), block_bytes(format_));
}

}  // namespace lacuna::rotated
