// The tiled layout, which the integer kernels run in place on every tier.
//
// A tile is 16 rows: their 16 fp32 scales, then a block for every 32 columns. A block is 16 int8
// scales, then planes of 64 bytes, in which bytes 4r to 4r+3 are the four slots of row r. So a
// 32-bit lane is one row, whatever the vector's width, and no sum crosses lanes.
// A weight is row scale x block scale x level. docs/format.md has the bits.
#pragma once

#include "formats/weights/tensor.h"

namespace lacuna::tiled {

constexpr size_t kTileRows = 16;
constexpr size_t kBlockCols = 32;
constexpr size_t kSlots = 4;
constexpr size_t kPlaneBytes = kTileRows * kSlots;
constexpr size_t kTileHeadBytes = kTileRows * sizeof(float);
constexpr size_t kBlockHeadBytes = kTileRows;

/// A dense 4-bit code is its level plus this.
constexpr int kDenseInt4Offset = 8;

/// The level of each sparse 4-bit code. The top bit of a code is its sign. Kept weights are seldom
/// small, hence the gap around zero. Eight products of at most 31 x 127 fit a 16-bit sum.
alignas(16) constexpr int8_t kSparseInt4Levels[16] = {0,  6,  9,   12,  15,  19,  23,  28,
                                                      -5, -8, -11, -14, -17, -21, -25, -31};

// `m` is the pattern's: 0, 4 or 8. Static, because kernel tiers use these.

/// A step is the four slots of every row: 4 columns if dense, 8 if sparse.
static constexpr size_t steps(uint32_t m) { return m == 0 ? 8 : 4; }

static constexpr size_t value_planes(Dtype dtype, uint32_t m) {
  return dtype == Dtype::int4 ? steps(m) / 2 : steps(m);
}

/// Where in a block the low 2 bits of the slots' positions are. For 4:8, the third bits follow.
static constexpr size_t positions_offset(Dtype dtype, uint32_t m) {
  return kBlockHeadBytes + value_planes(dtype, m) * kPlaneBytes;
}

static constexpr size_t block_bytes(Dtype dtype, uint32_t m) {
  return positions_offset(dtype, m) + (m == 0 ? 0 : kPlaneBytes) + (m == 8 ? kPlaneBytes / 2 : 0);
}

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
