#include "formats/weights/tiled.h"

#include <algorithm>
#include <array>
#include <utility>

#include "formats/base/bytes.h"

namespace lacuna::tiled {
namespace {

/// Bits within one byte of a block.
struct Field {
  size_t byte;
  size_t shift;
  unsigned width;

  [[nodiscard]] unsigned mask() const { return (1U << width) - 1; }
  unsigned read(const uint8_t* block) const { return (block[byte] >> shift) & mask(); }
  void write(uint8_t* block, size_t value) const {
    block[byte] |= static_cast<uint8_t>((value & mask()) << shift);
  }
};

/// Where the bits of one slot of one step of one row are.
template <size_t kIndex>
struct Slot {
  static constexpr const TileFormat& kFormat = kTileFormats[kIndex];
  static constexpr size_t kPositions = positions_offset(kFormat);

  template <unsigned kFirstBit = 0>
  unsigned read_code(const uint8_t* block) const {
    constexpr unsigned kWidth = code_part(kFormat, 0, kFirstBit).width;
    if constexpr (kWidth == 0) {
      return 0;
    } else {
      return code<kFirstBit>().read(block) | read_code<kFirstBit + kWidth>(block) << kWidth;
    }
  }

  template <unsigned kFirstBit = 0>
  void write_code(uint8_t* block, size_t value) const {
    constexpr unsigned kWidth = code_part(kFormat, 0, kFirstBit).width;
    if constexpr (kWidth != 0) {
      code<kFirstBit>().write(block, value);
      write_code<kFirstBit + kWidth>(block, value >> kWidth);
    }
  }

  template <unsigned kFirstBit>
  [[nodiscard]] Field code() const {
    const CodePart part = code_part(kFormat, step, kFirstBit);
    return {part.plane_offset + row * kSlots + index, part.shift, part.width};
  }
  [[nodiscard]] Field low_position() const {
    return {kPositions + row * kSlots + index, 2 * step, 2};
  }
  [[nodiscard]] Field high_position() const {
    return {kPositions + kPlaneBytes + 2 * row + index % 2, index / 2 * 4 + step, 1};
  }

  size_t row;
  size_t step;
  size_t index;
};

size_t code_of(const TileFormat& format, int8_t level) {
  const auto& table = format.levels.table;
  if (format.levels.coding == Coding::table) return std::ranges::find(table, level) - table;
  return static_cast<uint8_t>(level - level_of(format, 0));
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

template <size_t kIndex>
void write_block(uint8_t* block, size_t row, const RowBlock& source) {
  constexpr const TileFormat& kFormat = kTileFormats[kIndex];
  constexpr uint32_t kM = kFormat.pattern.m;
  block[row] = static_cast<uint8_t>(source.scale);
  for (size_t step = 0; step < steps(kFormat); ++step) {
    const int8_t* levels = source.levels + step * (kBlockCols / steps(kFormat));
    const auto positions =
        kM == 0 ? std::array<size_t, kSlots>{0, 1, 2, 3} : kept_positions(kFormat.pattern, levels);
    for (size_t index = 0; index < kSlots; ++index) {
      const Slot<kIndex> slot{row, step, index};
      slot.write_code(block, code_of(kFormat, levels[positions[index]]));
      if (kM != 0) slot.low_position().write(block, positions[index]);
      if (kM == 8) slot.high_position().write(block, positions[index] >> 2);
    }
  }
}

template <size_t kIndex>
RowBlock read_block_at(const uint8_t* block, size_t row) {
  constexpr const TileFormat& kFormat = kTileFormats[kIndex];
  constexpr uint32_t kM = kFormat.pattern.m;
  RowBlock result{.scale = static_cast<int8_t>(block[row]), .levels = {}};
  for (size_t step = 0; step < steps(kFormat); ++step) {
    for (size_t index = 0; index < kSlots; ++index) {
      const Slot<kIndex> slot{row, step, index};
      size_t column = kSlots * step + index;
      if (kM != 0) {
        const size_t half = kM == 8 ? slot.high_position().read(block) : index / 2;
        column = 8 * step + 4 * half + slot.low_position().read(block);
      }
      result.levels[column] = static_cast<int8_t>(level_of(kFormat, slot.read_code(block)));
    }
  }
  return result;
}

/// Compiled for each format, which is three times as fast as working out the bits as it goes.
struct BlockCodec {
  size_t bytes;
  RowBlock (*read)(const uint8_t* block, size_t row);
  void (*write)(uint8_t* block, size_t row, const RowBlock& source);
};

const BlockCodec& codec_of(Encoding encoding) {
  static constexpr auto kCodecs = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{BlockCodec{block_bytes(kTileFormats[kIndex]), read_block_at<kIndex>,
                                 write_block<kIndex>}...};
  }
  (std::make_index_sequence<std::size(kTileFormats)>());
  return kCodecs[&format_of(encoding) - kTileFormats];
}

const uint8_t* tile_of(const Tensor& tensor, size_t row) {
  return tensor.values + row / kTileRows * tile_bytes(tensor.encoding, tensor.cols);
}

}  // namespace

const TileFormat* find_format(Dtype dtype, Pattern pattern) {
  for (const TileFormat& format : kTileFormats) {
    if (format.dtype == dtype && format.pattern == pattern) return &format;
  }
  return nullptr;
}

const TileFormat& format_of(Encoding encoding) {
  return *find_format(encoding.dtype, encoding.pattern);
}

size_t tile_bytes(Encoding encoding, size_t cols) {
  return kTileHeadBytes + divide_up(cols, kBlockCols) * codec_of(encoding).bytes;
}

float read_row_scale(const Tensor& tensor, size_t row) {
  return load<float>(tile_of(tensor, row) + row % kTileRows * sizeof(float));
}

RowBlock read_block(const Tensor& tensor, size_t row, size_t block) {
  const BlockCodec& codec = codec_of(tensor.encoding);
  return codec.read(tile_of(tensor, row) + kTileHeadBytes + block * codec.bytes, row % kTileRows);
}

void write_row(Encoding encoding, uint8_t* tile, size_t row_in_tile, float row_scale,
               const RowBlock* blocks, size_t block_count) {
  const BlockCodec& codec = codec_of(encoding);
  store(tile + row_in_tile * sizeof(float), row_scale);
  for (size_t block = 0; block < block_count; ++block) {
    codec.write(tile + kTileHeadBytes + block * codec.bytes, row_in_tile, blocks[block]);
  }
}

}  // namespace lacuna::tiled
