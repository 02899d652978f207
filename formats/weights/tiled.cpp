#include "formats/weights/tiled.h"

#include <algorithm>
#include <array>

#include "formats/base/bytes.h"
#include "formats/base/rounding.h"

namespace lacuna::tiled {
namespace {

/// Bits within one byte of a block.
struct Field {
  size_t byte;
  size_t shift;
  unsigned mask;

  unsigned read(const uint8_t* block) const { return (block[byte] >> shift) & mask; }
  void write(uint8_t* block, size_t value) const {
    block[byte] |= static_cast<uint8_t>((value & mask) << shift);
  }
};

/// Where the bits of one slot of one step of one row are.
struct Slot {
  Slot(Encoding encoding, size_t row, size_t step, size_t slot) {
    const size_t lane = row * kSlots + slot;
    const size_t positions = positions_offset(encoding.dtype, encoding.pattern.m);
    code = encoding.dtype == Dtype::int4
               ? Field{kBlockHeadBytes + step / 2 * kPlaneBytes + lane, step % 2 * 4, 0xF}
               : Field{kBlockHeadBytes + step * kPlaneBytes + lane, 0, 0xFF};
    low_position = {positions + lane, 2 * step, 3};
    high_position = {positions + kPlaneBytes + 2 * row + slot % 2, slot / 2 * 4 + step, 1};
  }

  Field code{};
  Field low_position{};
  Field high_position{};
};

int8_t level_of(Encoding encoding, unsigned code) {
  if (encoding.dtype == Dtype::int8) return static_cast<int8_t>(code);
  if (encoding.pattern.m != 0) return kSparseInt4Levels[code];
  return static_cast<int8_t>(static_cast<int>(code) - kDenseInt4Offset);
}

size_t code_of(Encoding encoding, int8_t level) {
  if (encoding.dtype == Dtype::int8) return static_cast<uint8_t>(level);
  if (encoding.pattern.m == 0) return static_cast<uint8_t>(level + kDenseInt4Offset);
  return static_cast<size_t>(std::ranges::find(kSparseInt4Levels, level) - kSparseInt4Levels);
}

/// Which of a step's 8 columns its slots hold. Zeros fill the slots that are left over.
std::array<size_t, kSlots> kept_positions(Pattern pattern, const int8_t* levels) {
  std::array<size_t, kSlots> positions{};
  size_t slot = 0;
  for (size_t group = 0; group < 8; group += pattern.m) {
    const size_t end = slot + pattern.n;
    for (const bool take_zeros : {false, true}) {
      for (size_t column = group; column < group + pattern.m && slot < end; ++column) {
        if ((levels[column] == 0) == take_zeros) positions[slot++] = column;
      }
    }
  }
  return positions;
}

void write_block(Encoding encoding, uint8_t* block, size_t row, const RowBlock& source) {
  const uint32_t m = encoding.pattern.m;
  block[row] = static_cast<uint8_t>(source.scale);
  for (size_t step = 0; step < steps(m); ++step) {
    const int8_t* levels = source.levels + step * (kBlockCols / steps(m));
    const auto positions =
        m == 0 ? std::array<size_t, kSlots>{0, 1, 2, 3} : kept_positions(encoding.pattern, levels);
    for (size_t index = 0; index < kSlots; ++index) {
      const Slot slot(encoding, row, step, index);
      slot.code.write(block, code_of(encoding, levels[positions[index]]));
      if (m != 0) slot.low_position.write(block, positions[index]);
      if (m == 8) slot.high_position.write(block, positions[index] >> 2);
    }
  }
}

const uint8_t* tile_of(const Tensor& tensor, size_t row) {
  return tensor.values + row / kTileRows * tile_bytes(tensor.encoding, tensor.cols);
}

}  // namespace

size_t tile_bytes(Encoding encoding, size_t cols) {
  return kTileHeadBytes +
         divide_up(cols, kBlockCols) * block_bytes(encoding.dtype, encoding.pattern.m);
}

float read_row_scale(const Tensor& tensor, size_t row) {
  return load<float>(tile_of(tensor, row) + row % kTileRows * sizeof(float));
}

RowBlock read_block(const Tensor& tensor, size_t row, size_t block) {
  const Encoding encoding = tensor.encoding;
  const uint32_t m = encoding.pattern.m;
  const uint8_t* bytes =
      tile_of(tensor, row) + kTileHeadBytes + block * block_bytes(encoding.dtype, m);
  RowBlock result{.scale = static_cast<int8_t>(bytes[row % kTileRows]), .levels = {}};
  for (size_t step = 0; step < steps(m); ++step) {
    for (size_t index = 0; index < kSlots; ++index) {
      const Slot slot(encoding, row % kTileRows, step, index);
      size_t column = kSlots * step + index;
      if (m != 0) {
        const size_t half = m == 8 ? slot.high_position.read(bytes) : index / 2;
        column = 8 * step + 4 * half + slot.low_position.read(bytes);
      }
      result.levels[column] = level_of(encoding, slot.code.read(bytes));
    }
  }
  return result;
}

void write_row(Encoding encoding, uint8_t* tile, size_t row_in_tile, float row_scale,
               const RowBlock* blocks, size_t block_count) {
  store(tile + row_in_tile * sizeof(float), row_scale);
  const size_t stride = block_bytes(encoding.dtype, encoding.pattern.m);
  for (size_t block = 0; block < block_count; ++block) {
    write_block(encoding, tile + kTileHeadBytes + block * stride, row_in_tile, blocks[block]);
  }
}

}  // namespace lacuna::tiled
