#include "formats/weights/tile_rows.h"

#include <algorithm>

#include "formats/base/bytes.h"
#include "formats/weights/half.h"

namespace lacuna::tiled {
namespace {

/// A byte for each slot of a block: [step][slot].
using SlotBytes = std::array<uint8_t, kBlockCols>;

/// The planes that hold some bits of each slot. A step's four slots move as one word.
struct Planes {
  Planes(size_t offset, unsigned bits, size_t step_count, size_t lane)
      : start(offset + lane * kSlots),
        width(bits),
        mask(((1U << bits) - 1) * 0x01010101U),
        steps(step_count) {}

  /// Adds them to `slots`, from bit `first_bit` of each.
  void read(const uint8_t* block, unsigned first_bit, uint8_t* slots) const {
    for (size_t step = 0, bit = 0; step < steps; ++step, bit += width) {
      const uint32_t bits = load<uint32_t>(block + start + bit / 8 * kPlaneBytes) >> bit % 8;
      merge(slots + step * kSlots, (bits & mask) << first_bit);
    }
  }

  void write(uint8_t* block, unsigned first_bit, const uint8_t* slots) const {
    for (size_t step = 0, bit = 0; step < steps; ++step, bit += width) {
      const uint32_t bits = load<uint32_t>(slots + step * kSlots) >> first_bit;
      merge(block + start + bit / 8 * kPlaneBytes, (bits & mask) << bit % 8);
    }
  }

  static void merge(uint8_t* word, uint32_t bits) { store(word, load<uint32_t>(word) | bits); }

  size_t start;
  unsigned width;
  uint32_t mask;
  size_t steps;
};

/// Calls `visit(planes, first_bit)` for each part of the codes.
template <class Visit>
void for_each_code_part(const RowPlace& place, const Visit& visit) {
  unsigned first_bit = 0;
  for (const CodePart& part : place.code_parts) {
    if (part.width == 0) return;
    visit(Planes(part.plane_offset, part.width, steps(place.format), place.lane), first_bit);
    first_bit += part.width;
  }
}

/// The bits that name the columns of a sparse block's slots.
class Positions {
 public:
  explicit Positions(const RowPlace& place)
      : low_(place.positions, 2, steps(place.format), place.lane),
        halves_(place.positions + kPlaneBytes + 2 * place.lane),
        has_halves_(place.format.pattern.m == 8) {}

  [[nodiscard]] SlotBytes read(const uint8_t* block) const {
    SlotBytes columns{};
    low_.read(block, 0, columns.data());
    const unsigned halves = has_halves_ ? load<uint16_t>(block + halves_) : kHalvesOf2To4;
    for (size_t slot = 0; slot < low_.steps * kSlots; ++slot) {
      columns[slot] |= static_cast<uint8_t>(slot / kSlots * 8 + (halves >> half_bit(slot) & 1) * 4);
    }
    return columns;
  }

  void write(uint8_t* block, const SlotBytes& columns) const {
    low_.write(block, 0, columns.data());
    if (!has_halves_) return;
    unsigned halves = 0;
    for (size_t slot = 0; slot < low_.steps * kSlots; ++slot) {
      halves |= (columns[slot] / 4U & 1) << half_bit(slot);
    }
    store(block + halves_, static_cast<uint16_t>(halves));
  }

 private:
  /// The last two slots of each step are in its second half.
  static constexpr unsigned kHalvesOf2To4 = 0xF0F0;

  static size_t half_bit(size_t slot) { return slot % 2 * 8 + slot / 2 % 2 * 4 + slot / kSlots; }

  Planes low_;
  size_t halves_;
  bool has_halves_;
};

/// Which columns the slots of a sparse block hold. Zeros fill the slots that are left over.
SlotBytes kept_columns(Pattern pattern, const float* levels) {
  SlotBytes columns{};
  size_t slot = 0;
  for (size_t group = 0; group < kBlockCols; group += pattern.m) {
    const size_t end = slot + pattern.n;
    for (const bool take_zeros : {false, true}) {
      for (size_t column = group; column < group + pattern.m && slot < end; ++column) {
        if ((levels[column] == 0) == take_zeros) columns[slot++] = static_cast<uint8_t>(column);
      }
    }
  }
  return columns;
}

uint8_t code_of(const TileFormat& format, float level) {
  const auto whole = static_cast<int8_t>(level);
  const auto& table = format.levels.table;
  return static_cast<uint8_t>(format.levels.coding == Coding::table
                                  ? std::ranges::find(table, whole) - table
                                  : whole - level_of(format, 0));
}

std::array<int8_t, kBlockCols> levels_of(const TileFormat& format, const SlotBytes& codes) {
  std::array<int8_t, kBlockCols> levels{};
  if (format.levels.coding == Coding::table) {
    std::ranges::transform(codes, levels.begin(),
                           [&](uint8_t code) { return format.levels.table[code]; });
  } else {
    std::ranges::transform(codes, levels.begin(), [offset = level_of(format, 0)](uint8_t code) {
      return static_cast<int8_t>(code + offset);
    });
  }
  return levels;
}

}  // namespace

RowPlace::RowPlace(const Tensor& tensor, size_t row)
    : format(format_of(tensor.encoding)),
      lane(row % kTileRows),
      tile(row / kTileRows * static_cast<size_t>(tile_bytes(format, tensor.cols))),
      first_span(tile + tile_head_bytes(format)),
      span_size(span_bytes(format)),
      block_size(block_bytes(format)),
      positions(positions_offset(format)) {
  unsigned first_bit = 0;
  for (CodePart& part : code_parts) {
    part = code_part(format, 0, first_bit);
    first_bit += part.width;
  }
}

std::array<float, kBlockCols> RowReader::read_block(size_t index) const {
  const TileFormat& format = place_.format;
  const size_t span = index / span_blocks(format);
  const uint8_t* block = values_ + place_.block(span, index % span_blocks(format));
  const auto span_scale = [&](size_t offset) {
    return fp16_to_float(load<uint16_t>(values_ + place_.span_scale(span) + offset));
  };
  const float scale =
      has_row_scales(format) ? load<float>(values_ + place_.row_scale()) : span_scale(0);
  const auto levels = read_levels(block);
  std::array<float, kBlockCols> weights{};
  // Half a block lies within one group, and is a constant for the compiler's vectors.
  constexpr size_t kHalf = kBlockCols / 2;
  for (size_t first = 0; first < kBlockCols; first += kHalf) {
    const size_t group = first < format.scales.group_cols ? 0 : 1;
    const int sub_scale = read_sub_scale(
        has_long_groups(format) ? values_ + place_.block(span, 0) : block, group, false);
    // Adding -0 changes nothing, not even the sign of a zero.
    const float minimum =
        format.scales.has_minimums
            ? span_scale(kSpanScalesBytes) * static_cast<float>(read_sub_scale(block, group, true))
            : -0.0F;
    for (size_t col = first; col < first + kHalf; ++col) {
      weights[col] = scale * static_cast<float>(sub_scale * levels[col]) + minimum;
    }
  }
  return weights;
}

std::array<int8_t, kBlockCols> RowReader::read_levels(const uint8_t* block) const {
  SlotBytes codes{};
  for_each_code_part(place_, [&](const Planes& planes, unsigned first_bit) {
    planes.read(block, first_bit, codes.data());
  });
  const auto by_slot = levels_of(place_.format, codes);
  if (place_.format.pattern.m == 0) return by_slot;
  const SlotBytes columns = Positions(place_).read(block);
  std::array<int8_t, kBlockCols> by_column{};
  for (size_t slot = 0; slot < steps(place_.format) * kSlots; ++slot) {
    by_column[columns[slot]] = by_slot[slot];
  }
  return by_column;
}

int RowReader::read_sub_scale(const uint8_t* block, size_t group, bool of_minimums) const {
  const unsigned bits = place_.format.scales.sub_scale_bits;
  if (bits == 0) return 1;
  const auto [offset, shift] = sub_scales_place(place_.format, group, of_minimums);
  const uint8_t byte = block[offset + place_.lane];
  return bits == 8 ? static_cast<int8_t>(byte) : byte >> shift & 0xF;
}

void RowWriter::write_row_scale(float scale) const { store(values_ + place_.row_scale(), scale); }

void RowWriter::write_block(size_t index, int8_t sub_scale, const float* levels) const {
  const TileFormat& format = place_.format;
  uint8_t* block = values_ + place_.block(index / span_blocks(format), index % span_blocks(format));
  const bool is_sparse = format.pattern.m != 0;
  const SlotBytes columns = is_sparse ? kept_columns(format.pattern, levels) : SlotBytes{};
  SlotBytes codes{};
  for (size_t slot = 0; slot < steps(format) * kSlots; ++slot) {
    codes[slot] = code_of(format, levels[is_sparse ? columns[slot] : slot]);
  }
  write_sub_scale(block, 0, false, static_cast<uint8_t>(sub_scale));
  write_codes(block, codes.data());
  if (is_sparse) Positions(place_).write(block, columns);
}

void RowWriter::write_span(size_t index, const RowSpan& span) const {
  const TileFormat& format = place_.format;
  const bool has_minimums = format.scales.has_minimums;
  uint8_t* scale = values_ + place_.span_scale(index);
  store(scale, span.scale);
  if (has_minimums) store(scale + kSpanScalesBytes, span.minimum_scale);
  const size_t stored_groups = format.scales.sub_scale_bits == 0 ? 0 : groups(format);
  for (size_t within = 0, at = 0; within < span_blocks(format); ++within) {
    uint8_t* block = values_ + place_.block(index, within);
    for (size_t group = 0; group < stored_groups; ++group, ++at) {
      write_sub_scale(block, group, false, span.sub_scales[at]);
      if (has_minimums) write_sub_scale(block, group, true, span.minimum_sub_scales[at]);
    }
    write_codes(block, span.codes + within * kBlockCols);
  }
}

void RowWriter::write_codes(uint8_t* block, const uint8_t* codes) const {
  for_each_code_part(place_, [&](const Planes& planes, unsigned first_bit) {
    planes.write(block, first_bit, codes);
  });
}

void RowWriter::write_sub_scale(uint8_t* block, size_t group, bool of_minimums,
                                uint8_t sub_scale) const {
  const auto [offset, shift] = sub_scales_place(place_.format, group, of_minimums);
  block[offset + place_.lane] |= static_cast<uint8_t>(sub_scale << shift);
}

}  // namespace lacuna::tiled
