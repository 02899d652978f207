// The tiled layout, which the integer kernels run in place on every tier.
//
// A tile is 16 rows. It has a block for every 32 columns: the rows' sub-scales, then planes of 64
// bytes, in which bytes 4r to 4r+3 are the four slots of row r. So a 32-bit lane is one row,
// whatever the vector's width, and no sum crosses lanes. The rows' scales lie before the first
// block of the tile, or of each span. docs/format.md has the bits.
#pragma once

#include "formats/base/rounding.h"
#include "formats/weights/tensor.h"

namespace lacuna::tiled {

constexpr size_t kTileRows = 16;
constexpr size_t kBlockCols = 32;
constexpr size_t kSlots = 4;
constexpr size_t kPlaneBytes = kTileRows * kSlots;
/// One scale for each row of a span. The minimums' scales follow the others.
constexpr size_t kSpanScalesBytes = kTileRows * sizeof(uint16_t);

// These are static, because kernel tiers use them.

static constexpr size_t tile_head_bytes(const TileFormat& format) {
  return has_row_scales(format) ? kTileRows * sizeof(float) : 0;
}

static constexpr size_t span_head_bytes(const TileFormat& format) {
  return has_row_scales(format) ? 0 : kSpanScalesBytes * (format.scales.has_minimums ? 2 : 1);
}

/// With row scales, each group counts as a span that has no head.
static constexpr size_t span_blocks(const TileFormat& format) {
  return (has_row_scales(format) ? format.scales.group_cols : format.scales.span_cols) / kBlockCols;
}

/// Of one block.
static constexpr size_t groups(const TileFormat& format) {
  return divide_up(kBlockCols, format.scales.group_cols);
}

/// Where a group's sub-scales are: a byte for each row, from `offset` within the block.
struct SubScalesPlace {
  size_t offset;
  unsigned shift;
};

/// The minimums' sub-scales follow the others, or are the high nibbles of the same bytes.
static constexpr SubScalesPlace sub_scales_place(const TileFormat& format, size_t group,
                                                 bool of_minimums) {
  if (format.scales.sub_scale_bits == 4) return {group * kTileRows, of_minimums ? 4U : 0U};
  return {(group + (of_minimums ? groups(format) : 0)) * kTileRows, 0};
}

static constexpr size_t block_head_bytes(const TileFormat& format) {
  if (format.scales.sub_scale_bits == 0) return 0;
  return sub_scales_place(format, groups(format) - 1, format.scales.has_minimums).offset +
         kTileRows;
}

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
  size_t offset = block_head_bytes(format);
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

static constexpr size_t span_bytes(const TileFormat& format) {
  return span_head_bytes(format) + span_blocks(format) * block_bytes(format);
}

static constexpr Encoding encoding_of(const TileFormat& format) {
  return {format.dtype, Layout::tiled, format.pattern,
          has_long_groups(format) ? format.scales.group_cols : 0};
}

/// Null unless the table has this encoding.
const TileFormat* find_format(Encoding encoding);
/// For an encoding that is tiled.
const TileFormat& format_of(Encoding encoding);

uint64_t tile_bytes(const TileFormat& format, uint64_t cols);

}  // namespace lacuna::tiled
