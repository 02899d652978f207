// Takes apart one vector's rows of a block of the tiled layout.
#pragma once

#include "kernels/simd/quantized_input.h"

namespace lacuna::LACUNA_TIER {

using Levels = hn::ScalableTag<int8_t>;
using LevelVector = hn::Vec<Levels>;
using Words = hn::ScalableTag<int32_t>;
using WordVector = hn::Vec<Words>;

template <Dtype kDtype, uint32_t kM>
struct TileFormat {
  static constexpr bool kIsInt4 = kDtype == Dtype::int4;
  static constexpr bool kIsSparse = kM != 0;
  static constexpr size_t kSteps = tiled::steps(kM);
  static constexpr size_t kBlockBytes = tiled::block_bytes(kDtype, kM);

  // `row` is the first of the vector's rows within the tile.

  static HWY_INLINE WordVector scales(const uint8_t* block, size_t row) {
    return hn::PromoteTo(Words(), load_bytes(hn::Rebind<int8_t, Words>(), block + row));
  }

  /// The plane that holds a step's codes.
  template <size_t kStep>
  static HWY_INLINE LevelVector plane(const uint8_t* block, size_t row) {
    constexpr size_t kPlane = kIsInt4 ? kStep / 2 : kStep;
    return load_plane(block + tiled::kBlockHeadBytes + kPlane * tiled::kPlaneBytes, row);
  }

  template <size_t kStep>
  static HWY_INLINE LevelVector nibbles(const uint8_t* block, size_t row) {
    return field<kStep % 2 * 4, 4>(plane<kStep>(block, row));
  }

  /// Each slot's column among the 8 of its step.
  template <size_t kStep>
  static HWY_INLINE LevelVector positions(const uint8_t* block, size_t row) {
    const uint8_t* bits = block + tiled::positions_offset(kDtype, kM);
    const LevelVector low = field<2 * kStep, 2>(load_plane(bits, row));
    if constexpr (kM == 4) return hn::Or(low, hn::BitCast(Levels(), hn::Set(Words(), 0x04040000)));
    const hn::Rebind<uint16_t, Words> pairs;
    const auto packed =
        hn::PromoteTo(Words(), load_bytes(pairs, bits + tiled::kPlaneBytes + 2 * row));
    const auto spread = hn::Or(hn::ShiftLeft<2>(packed), hn::ShiftLeft<14>(packed));
    return hn::OrAnd(low, shift_down<kStep>(hn::BitCast(Levels(), spread)), hn::Set(Levels(), 4));
  }

  /// Moves bits within each byte; what enters at the top is arbitrary. x86 has no shift of bytes.
  template <int kBits>
  static HWY_INLINE LevelVector shift_down(LevelVector bytes) {
    if constexpr (kBits == 0) {
      return bytes;
    } else {
      const hn::Repartition<uint16_t, Levels> pairs;
      return hn::BitCast(Levels(), hn::ShiftRight<kBits>(hn::BitCast(pairs, bytes)));
    }
  }

 private:
  static HWY_INLINE LevelVector load_plane(const uint8_t* start, size_t row) {
    return load_bytes(Levels(), start + row * tiled::kSlots);
  }

  template <int kFirst, int kWidth>
  static HWY_INLINE LevelVector field(LevelVector bytes) {
    if constexpr (kFirst + kWidth == 8) {
      const hn::RebindToUnsigned<Levels> unsigned_bytes;
      return hn::BitCast(Levels(), hn::ShiftRight<kFirst>(hn::BitCast(unsigned_bytes, bytes)));
    } else {
      return hn::And(shift_down<kFirst>(bytes), hn::Set(Levels(), (1 << kWidth) - 1));
    }
  }
};

HWY_INLINE LevelVector sparse_int4_levels() {
  return hn::LoadDup128(Levels(), tiled::kSparseInt4Levels);
}

}  // namespace lacuna::LACUNA_TIER
