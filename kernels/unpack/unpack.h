// Takes apart one vector's rows of a block of the tiled layout, for any row of kTileFormats.
// The dot products, which depend on the instruction set, are in x86/ and arm/.
#pragma once

#include "kernels/matmul/input_block.h"
#include "kernels/unpack/widen.h"

namespace lacuna::LACUNA_TIER {

/// Moves bits up within each byte, or down if `kBits` is negative. What enters is arbitrary, since
/// x86 has no shift of bytes.
template <int kBits>
HWY_INLINE OctetVector shift_bytes(OctetVector bytes) {
  const auto pairs = hn::BitCast(hn::Repartition<uint16_t, Octets>(), bytes);
  if constexpr (kBits > 0) {
    return hn::BitCast(Octets(), hn::ShiftLeft<kBits>(pairs));
  } else if constexpr (kBits < 0) {
    return hn::BitCast(Octets(), hn::ShiftRight<-kBits>(pairs));
  } else {
    return bytes;
  }
}

/// `kWidth` bits of each byte, moved from bit `kFrom` to bit `kTo`. The others are cleared.
template <int kFrom, int kWidth, int kTo>
HWY_INLINE OctetVector bit_field(OctetVector bytes) {
  if constexpr (kWidth == 8) {
    return bytes;
  } else if constexpr (kFrom + kWidth == 8 && kTo == 0) {
    const hn::RebindToUnsigned<Octets> unsigned_bytes;
    return hn::BitCast(Octets(), hn::ShiftRight<kFrom>(hn::BitCast(unsigned_bytes, bytes)));
  } else {
    constexpr auto kMask = static_cast<int8_t>(((1 << kWidth) - 1) << kTo);
    return hn::And(shift_bytes<kTo - kFrom>(bytes), hn::Set(Octets(), kMask));
  }
}

/// For each nibble: `width` of its bits, moved from bit `from` to bit `to`, plus `addend`.
struct NibbleTable {
  constexpr NibbleTable(unsigned from, unsigned width, unsigned to, int addend) {
    for (int nibble = 0; nibble < 16; ++nibble) {
      bytes[nibble] = static_cast<int8_t>(((nibble >> from) % (1 << width) << to) + addend);
    }
  }

  alignas(16) int8_t bytes[16] = {};
};

template <unsigned kFrom, unsigned kWidth, unsigned kTo, int kAddend>
static constexpr NibbleTable kNibbleTable(kFrom, kWidth, kTo, kAddend);

/// A span's scales, for one vector's rows.
struct SpanScales {
  FloatVector of_levels;
  FloatVector of_minimums;
};

/// In all of these, `row` is the first of the vector's rows within the tile.
template <size_t kIndex>
struct Unpacker {
  static constexpr TileFormat kFormat = kTileFormats[kIndex];
  static constexpr Coding kCoding = kFormat.levels.coding;
  static constexpr bool kIsSparse = kFormat.pattern.m != 0;
  static constexpr int kLargestLevel = largest_level(kFormat);
  static constexpr size_t kSteps = tiled::steps(kFormat);
  static constexpr size_t kGroups = tiled::groups(kFormat);
  static constexpr size_t kGroupSteps = kSteps / kGroups;
  static constexpr bool kHasLongGroups = has_long_groups(kFormat);
  /// A long group's sub-scale counts as one.
  static constexpr bool kHasSpanScales = !has_row_scales(kFormat) || kHasLongGroups;
  static constexpr unsigned kSubScaleBits = kHasLongGroups ? 0 : kFormat.scales.sub_scale_bits;
  static constexpr bool kHasMinimums = kFormat.scales.has_minimums;
  static constexpr size_t kBlockBytes = tiled::block_bytes(kFormat);
  static constexpr size_t kSpanBlocks = tiled::span_blocks(kFormat);
  static constexpr size_t kSpanHeadBytes = tiled::span_head_bytes(kFormat);
  static constexpr size_t kSpanBytes = tiled::span_bytes(kFormat);
  static_assert(kCoding != Coding::signed_byte || kFormat.bits == 8);
  static_assert(kCoding != Coding::table || kFormat.bits == 4);
  static_assert(kHasMinimums == (kCoding == Coding::from_zero));
  static_assert(kIsSparse == is_gathered(kFormat.input));

  /// Those that a span lacks are 1. A row's scale is left for the end of its sum.
  static HWY_INLINE SpanScales span_scales(const uint8_t* span, size_t row) {
    SpanScales scales{hn::Set(Floats(), 1), hn::Set(Floats(), 1)};
    if constexpr (kHasLongGroups) {
      scales.of_levels = hn::ConvertTo(Floats(), load_sub_scales(span + row));
    } else if constexpr (kHasSpanScales) {
      scales.of_levels = widen<Dtype::fp16>(Floats(), span, row);
    }
    if constexpr (kHasMinimums) {
      scales.of_minimums = widen<Dtype::fp16>(Floats(), span + tiled::kSpanScalesBytes, row);
    }
    return scales;
  }

  template <size_t kGroup, bool kOfMinimums>
  static HWY_INLINE WordVector sub_scales(const uint8_t* block, size_t row) {
    constexpr tiled::SubScalesPlace kPlace = tiled::sub_scales_place(kFormat, kGroup, kOfMinimums);
    if constexpr (kSubScaleBits == 0) {
      return hn::Set(Words(), 1);
    } else {
      const WordVector bytes = load_sub_scales(block + kPlace.offset + row);
      if constexpr (kSubScaleBits == 8) return bytes;
      return hn::And(hn::ShiftRight<kPlace.shift>(bytes), hn::Set(Words(), 0xF));
    }
  }

  /// A group's sub-scales times their scales, which is exact.
  template <size_t kGroup, bool kOfMinimums>
  static HWY_INLINE FloatVector group_scales(FloatVector scales, const uint8_t* block, size_t row) {
    if constexpr (kSubScaleBits == 0) return scales;
    return times_scales(hn::ConvertTo(Floats(), sub_scales<kGroup, kOfMinimums>(block, row)),
                        scales);
  }

  static HWY_INLINE FloatVector times_scales(FloatVector numbers, FloatVector scales) {
    return kHasSpanScales ? hn::Mul(numbers, scales) : numbers;
  }

  /// A step's codes, shifted up by `kRaise` bits.
  template <size_t kStep, unsigned kRaise = 0, unsigned kFirstBit = 0>
  static HWY_INLINE OctetVector codes(const uint8_t* block, size_t row) {
    constexpr tiled::CodePart kPart = tiled::code_part(kFormat, kStep, kFirstBit);
    const OctetVector bits = bit_field<kPart.shift, kPart.width, kRaise + kFirstBit>(
        load_plane(block + kPart.plane_offset, row));
    if constexpr (kFirstBit + kPart.width == kFormat.bits) {
      return bits;
    } else {
      return hn::Or(bits, codes<kStep, kRaise, kFirstBit + kPart.width>(block, row));
    }
  }

  /// A step's levels plus `kOffset`, modulo 256.
  template <size_t kStep, int kOffset = 0>
  static HWY_INLINE OctetVector levels(const uint8_t* block, size_t row) {
    constexpr int kAddend = kOffset + level_of(kFormat, 0);
    constexpr tiled::CodePart kLow = tiled::code_part(kFormat, kStep, 0);
    if constexpr (kCoding == Coding::table) {
      return hn::TableLookupBytes(plus<kOffset>(level_table()), codes<kStep>(block, row));
    } else if constexpr (kAddend != 0 && kLow.width < kFormat.bits) {
      // One lookup picks the code's top bits from a nibble, puts them in place, and adds.
      constexpr tiled::CodePart kTop = tiled::code_part(kFormat, kStep, kLow.width);
      static_assert(kLow.width + kTop.width == kFormat.bits);
      const NibbleTable& table = kNibbleTable<kTop.shift % 4, kTop.width, kLow.width, kAddend>;
      const OctetVector nibbles =
          bit_field<kTop.shift / 4 * 4, 4, 0>(load_plane(block + kTop.plane_offset, row));
      return hn::Add(
          bit_field<kLow.shift, kLow.width, 0>(load_plane(block + kLow.plane_offset, row)),
          hn::TableLookupBytes(hn::LoadDup128(Octets(), table.bytes), nibbles));
    } else {
      return plus<kAddend>(codes<kStep>(block, row));
    }
  }

  static HWY_INLINE OctetVector level_table() {
    static constexpr Levels kLevels = kFormat.levels;
    return hn::LoadDup128(Octets(), kLevels.table);
  }

  /// Each slot's column among the 8 of its step, plus `kFirst`: 0 or 8.
  template <size_t kStep, int kFirst = 0>
  static HWY_INLINE OctetVector positions(const uint8_t* block, size_t row) {
    constexpr size_t kOffset = tiled::positions_offset(kFormat);
    const OctetVector low = bit_field<2 * kStep, 2, 0>(load_plane(block + kOffset, row));
    if constexpr (kFormat.pattern.m == 4) {
      return hn::Or(low, hn::BitCast(Octets(), hn::Set(Words(), 0x04040000 + 0x01010101 * kFirst)));
    }
    const hn::Rebind<uint16_t, Words> pairs;
    const auto packed =
        hn::PromoteTo(Words(), load_bytes(pairs, block + kOffset + tiled::kPlaneBytes + 2 * row));
    const auto spread = hn::Or(hn::ShiftLeft<2>(packed), hn::ShiftLeft<14>(packed));
    return hn::OrAnd(plus<kFirst>(low), shift_bytes<-int{kStep}>(hn::BitCast(Octets(), spread)),
                     hn::Set(Octets(), 4));
  }

 private:
  static HWY_INLINE WordVector load_sub_scales(const uint8_t* bytes) {
    return hn::PromoteTo(Words(), load_bytes(hn::Rebind<int8_t, Words>(), bytes));
  }

  static HWY_INLINE OctetVector load_plane(const uint8_t* start, size_t row) {
    return load_bytes(Octets(), start + row * tiled::kSlots);
  }

  template <int kAddend>
  static HWY_INLINE OctetVector plus(OctetVector bytes) {
    return kAddend == 0 ? bytes : hn::Add(bytes, hn::Set(Octets(), static_cast<int8_t>(kAddend)));
  }
};

}  // namespace lacuna::LACUNA_TIER
