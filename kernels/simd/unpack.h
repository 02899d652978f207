// Takes apart one vector's rows of a block of the tiled layout, for any row of kTileFormats.
// The dot products, which depend on the instruction set, are in x86/ and arm/.
#pragma once

#include "formats/weights/tiled.h"
#include "kernels/simd/tier.h"

namespace lacuna::LACUNA_TIER {

using Octets = hn::ScalableTag<int8_t>;
using OctetVector = hn::Vec<Octets>;
using Words = hn::ScalableTag<int32_t>;
using WordVector = hn::Vec<Words>;

/// What a tier's dot product wants of the quantized activations.
struct InputLayout {
  /// Dense weights may be used as unsigned numbers, level + this. The activations then bring that
  /// offset's share of the sum.
  int weight_offset;
  bool sums_in_pairs;  ///< That share is added to sums of 16 bits.
  /// A sparse weight gives its sign to the shuffle, which picks from 8 activations followed by
  /// their negations.
  bool gathers_signs;
};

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

/// In all of these, `row` is the first of the vector's rows within the tile.
template <size_t kIndex>
struct Unpacker {
  static constexpr TileFormat kFormat = kTileFormats[kIndex];
  static constexpr Coding kCoding = kFormat.levels.coding;
  static constexpr bool kIsSparse = kFormat.pattern.m != 0;
  static constexpr int kLargestLevel = largest_level(kFormat);
  static constexpr size_t kSteps = tiled::steps(kFormat);
  static constexpr size_t kBlockBytes = tiled::block_bytes(kFormat);
  static_assert(kFormat.scales == ScaleKind::block_multiples);
  static_assert(kCoding != Coding::signed_byte || kFormat.bits == 8);
  static_assert(kCoding != Coding::table || (kFormat.bits == 4 && kIsSparse));
  static_assert(kIsSparse == (kFormat.input == InputForm::gathered));

  static HWY_INLINE WordVector scales(const uint8_t* block, size_t row) {
    return hn::PromoteTo(Words(), load_bytes(hn::Rebind<int8_t, Words>(), block + row));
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
    if constexpr (kCoding == Coding::table) {
      return plus<kOffset>(hn::TableLookupBytes(level_table(), codes<kStep>(block, row)));
    } else {
      return plus<kOffset + level_of(kFormat, 0)>(codes<kStep>(block, row));
    }
  }

  static HWY_INLINE OctetVector level_table() {
    return hn::LoadDup128(Octets(), kTileFormats[kIndex].levels.table);
  }

  /// Each slot's column among the 8 of its step.
  template <size_t kStep>
  static HWY_INLINE OctetVector positions(const uint8_t* block, size_t row) {
    constexpr size_t kOffset = tiled::positions_offset(kFormat);
    const OctetVector low = bit_field<2 * kStep, 2, 0>(load_plane(block + kOffset, row));
    if constexpr (kFormat.pattern.m == 4) {
      return hn::Or(low, hn::BitCast(Octets(), hn::Set(Words(), 0x04040000)));
    }
    const hn::Rebind<uint16_t, Words> pairs;
    const auto packed =
        hn::PromoteTo(Words(), load_bytes(pairs, block + kOffset + tiled::kPlaneBytes + 2 * row));
    const auto spread = hn::Or(hn::ShiftLeft<2>(packed), hn::ShiftLeft<14>(packed));
    return hn::OrAnd(low, shift_bytes<-int{kStep}>(hn::BitCast(Octets(), spread)),
                     hn::Set(Octets(), 4));
  }

 private:
  static HWY_INLINE OctetVector load_plane(const uint8_t* start, size_t row) {
    return load_bytes(Octets(), start + row * tiled::kSlots);
  }

  template <int kAddend>
  static HWY_INLINE OctetVector plus(OctetVector bytes) {
    return kAddend == 0 ? bytes : hn::Add(bytes, hn::Set(Octets(), static_cast<int8_t>(kAddend)));
  }
};

/// The four activations of a dense step, in every lane.
HWY_INLINE OctetVector broadcast_step(const uint8_t* input, size_t step) {
  return hn::BitCast(Octets(), hn::Set(Words(), load_scalar<int32_t>(input + 4 * step)));
}

}  // namespace lacuna::LACUNA_TIER
