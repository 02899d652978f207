// The tiled layout, which the integer kernels run in place on every tier.
//
// A tile is 16 rows: their 16 fp32 scales, then a block for every 32 columns. A block is 16 int8
// scales, then planes of 64 bytes, in which bytes 4r to 4r+3 are the four slots of row r. So a
// 32-bit lane is one row, whatever the vector's width, and no sum crosses lanes.
// A weight is row scale x block scale x level. docs/format.md has the bits.
#pragma once

#include "formats/base/rounding.h"
#include "formats/weights/tensor.h"

namespace lacuna::tiled {

constexpr size_t kTileRows = 16;
constexpr size_t kBlockCols = 32;
constexpr size_t kSlots = 4;
constexpr size_t kPlaneBytes = kTileRows * kSlots;
constexpr size_t kTileHeadBytes = kTileRows * sizeof(float);
constexpr size_t kBlockHeadBytes = kTileRows;

// These are static, because kernel tiers use them.

/// A step is the four slots of every row: 4 columns if dense, 8 if sparse.
static constexpr size_t steps(const TileFormat& format) { return format.pattern.m == 0 ? 8 : 4; }

/// Some bits of a step's codes: `width` of them, from bit `shift` of each byte of a plane.
struct CodePart {
  size_t plane_offset;  ///< Within the block.
  unsigned shift;
  unsigned width;
};

/// A code is stored in parts of 8, 4, 2 or 1 bits, so that none spans two bytes. Its lowest bits
/// are in the widest part, and each part has planes of its own. This is the part that starts at
/// bit `first_bit` of the code; past the code's end, it is empty and lies after the last plane.
static constexpr CodePart code_part(const TileFormat& format, size_t step, unsigned first_bit) {
  size_t offset = kBlockHeadBytes;
  for (unsigned width = 8, bit = 0; width != 0; width /= 2) {
    if ((format.bits & width) == 0) continue;
    if (bit == first_bit) {
      return {offset + step * width / 8 * kPlaneBytes, static_cast<unsigned>(step * width % 8),
              width};
    }
    offset += divide_up(steps(format) * width, 8) * kPlaneBytes;
    bit += width;
  }
  return {offset, 0, 0};
}

/// Where in a block the low 2 bits of the slots' positions are. For 4:8, the third bits follow.
static constexpr size_t positions_offset(const TileFormat& format) {
  return code_part(format, 0, format.bits).plane_offset;
}

static constexpr size_t block_bytes(const TileFormat& format) {
  const uint32_t m = format.pattern.m;
  return positions_offset(format) + (m == 0 ? 0 : kPlaneBytes) + (m == 8 ? kPlaneBytes / 2 : 0);
}

/// Null unless the table has this type with this pattern.
const TileFormat* find_format(Dtype dtype, Pattern pattern);
/// For an encoding that is tiled.
const TileFormat& format_of(Encoding encoding);

/// One row's part of a block, by column.
struct RowBlock {
  int8_t scale;
  int8_t levels[kBlockCols];
};

size_t tile_bytes(Encoding encoding, size_t cols);

float read_row_scale(const Tensor& tensor, size_t row);
RowBlock read_block(const Tensor& tensor, size_t row, size_t block);

/// Writes a row into a zeroed tile. Its levels must be the type's, and obey the pattern.
void write_row(Encoding encoding, uint8_t* tile, size_t row_in_tile, float row_scale,
               const RowBlock* blocks, size_t block_count);

}  // namespace lacuna::tiled
