// A block of rotated weights as a tier's RowDot or PanelDot takes it: from the file, or unpacked.
//
// Both kinds give, for each vector of rows, a step's levels plus an offset, and the sub-scales
// in the tier's form.
#pragma once

#include "kernels/matmul/token_group.h"
#include "kernels/unpack/weave.h"

namespace lacuna::LACUNA_TIER {

constexpr size_t kTileVectors = tiled::kTileRows / kLanes;

/// The first or the second block of a span, for row `kIndex` of rotated::kFormats.
template <size_t kIndex, size_t kHalf>
class StoredBlock {
 public:
  static constexpr rotated::Format kFormat = rotated::kFormats[kIndex];
  static constexpr unsigned kBits = kFormat.bits;

  HWY_INLINE StoredBlock(const uint8_t* span, size_t first_vector)
      : span_(span), first_vector_(first_vector) {}

  template <size_t kStep, int kOffset = RowDot<kBits>::kOffset>
  [[nodiscard]] HWY_INLINE OctetVector step(size_t vector) const {
    constexpr auto kAddend = static_cast<int8_t>(kOffset - kCodeOffset);
    const OctetVector stored = codes<kStep>(vector);
    return kAddend == 0 ? stored : hn::Add(stored, hn::Set(Octets(), kAddend));
  }

  /// The same of sub-scale x level. Two codes are multiplied as one number of 16 bits, in which the
  /// carries cancel because both results are made to lie between 0 and 255.
  template <size_t kStep, int kOffset>
  [[nodiscard]] HWY_INLINE OctetVector multiplied_step(size_t vector) const {
    const hn::Repartition<int16_t, Octets> pairs;
    const auto sub_scales = hn::ShiftRight<8>(hn::BitCast(pairs, sub_scale_bytes(vector)));
    const auto lift = hn::Sub(hn::Set(pairs, static_cast<int16_t>(0x8080)),
                              hn::Mul(sub_scales, hn::Set(pairs, 0x101 * kCodeOffset)));
    const OctetVector lifted = hn::BitCast(
        Octets(), hn::Add(hn::Mul(hn::BitCast(pairs, codes<kStep>(vector)), sub_scales), lift));
    return kOffset == 0 ? hn::Xor(lifted, hn::Set(Octets(), -128)) : lifted;
  }

  [[nodiscard]] HWY_INLINE WordVector sub_scales(size_t vector) const {
    using Lane = std::conditional_t<kSumsInPairs, int16_t, int32_t>;
    const auto lanes = hn::BitCast(hn::Repartition<Lane, Octets>(), sub_scale_bytes(vector));
    return hn::BitCast(Words(), hn::ShiftRight<8 * (sizeof(Lane) - 1)>(lanes));
  }

 private:
  static constexpr int kCodeOffset = rotated::code_offset(kFormat);

  template <size_t kStep, unsigned kFirstBit = 0>
  [[nodiscard]] HWY_INLINE OctetVector codes(size_t vector) const {
    constexpr tiled::CodePart kPart = rotated::code_part(kBits, kStep, kFirstBit);
    constexpr size_t kPlane = rotated::span_head_bytes(kFormat) +
                              kHalf * rotated::block_bytes(kFormat) + kPart.plane_offset;
    const OctetVector bits = bit_field<kPart.shift, kPart.width, kFirstBit>(
        load_bytes(Octets(), span_ + kPlane + (first_vector_ + vector) * kLanes * tiled::kSlots));
    if constexpr (kFirstBit + kPart.width == kBits) {
      return bits;
    } else {
      return hn::Or(bits, codes<kStep, kFirstBit + kPart.width>(vector));
    }
  }

  /// Each row's sub-scale, in all four bytes of its lane.
  [[nodiscard]] HWY_INLINE OctetVector sub_scale_bytes(size_t vector) const {
    alignas(kCacheLine) static constexpr uint32_t kRows[] = {
        0x00000000, 0x01010101, 0x02020202, 0x03030303, 0x04040404, 0x05050505,
        0x06060606, 0x07070707, 0x08080808, 0x09090909, 0x0A0A0A0A, 0x0B0B0B0B,
        0x0C0C0C0C, 0x0D0D0D0D, 0x0E0E0E0E, 0x0F0F0F0F};
    const OctetVector choices = bit_field<4 * kHalf, 4, 0>(
        hn::LoadDup128(Octets(), reinterpret_cast<const int8_t*>(span_)));
    return hn::TableLookupBytes(
        hn::TableLookupBytes(hn::LoadDup128(Octets(), kFormat.sub_scales), choices),
        load_bytes(Octets(), kRows + (first_vector_ + vector) * kLanes));
  }

  const uint8_t* span_;
  size_t first_vector_;
};

/// Some vectors of rows, with a byte for each weight: one for RowDot<kPanelBits>, or more for
/// PanelDot<kPanelBits>.
template <unsigned kPanelBits, size_t kVectors>
struct UnpackedBlock {
  static constexpr bool kHasSubScales = kPanelBits != 8;

  /// `dot` is the one that it is for.
  template <class Stored, class Dot>
  HWY_INLINE void unpack(const Stored& stored, size_t vector, Dot&& dot) {
    constexpr int kOffset = std::remove_reference_t<Dot>::kOffset;
    // Storing each at once would make the compiler read the planes again.
    OctetVector unpacked[rotated::kSteps];
    unroll<rotated::kSteps>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
      if constexpr (kHasSubScales || Stored::kBits == 8) {
        unpacked[kStep] = stored.template step<kStep, kOffset>(0);
      } else {
        unpacked[kStep] = stored.template multiplied_step<kStep, kOffset>(0);
      }
    });
    if constexpr (kVectors != 1) dot.arrange(unpacked, vector);
    if constexpr (kHasSubScales) {
      vectors[rotated::kSteps][vector] = hn::BitCast(Octets(), stored.sub_scales(0));
    }
    unroll<rotated::kSteps>([&]<size_t kStep>() { vectors[kStep][vector] = unpacked[kStep]; });
  }

  /// With the second block of its span. The sub-scales go with their products.
  HWY_INLINE void weave_with(UnpackedBlock& second, size_t vector) {
    for (size_t step = 0; step < sizeof vectors / sizeof vectors[0]; ++step) {
      weave(vectors[step][vector], second.vectors[step][vector]);
    }
  }

  template <size_t kStep>
  [[nodiscard]] HWY_INLINE OctetVector step(size_t vector) const {
    return vectors[kStep][vector];
  }

  [[nodiscard]] HWY_INLINE WordVector sub_scales(size_t vector) const {
    return hn::BitCast(Words(), vectors[rotated::kSteps][vector]);
  }

  OctetVector vectors[rotated::kSteps + (kHasSubScales ? 1 : 0)][kVectors];
};

/// A block of a batch's panel, for the tier's PanelDot.
template <unsigned kPanelBits>
struct RotatedPanelBlock : UnpackedBlock<kPanelBits, kGroupVectors>, PanelDot<kPanelBits> {
  static constexpr size_t kVectors = kGroupVectors;
  static constexpr bool kHasRoomForSums = RowDot<kPanelBits>::kHasRoomForSums;

  template <class Stored>
  HWY_INLINE void unpack(const Stored& stored, size_t vector) {
    UnpackedBlock<kPanelBits, kGroupVectors>::unpack(stored, vector, *this);
  }

  /// Adds sub-scale x level x activation over this block, or over kBlocks from here on.
  template <size_t kTokens, class Sums>
  HWY_INLINE void add(RowInput input, Sums& sums) const {
    PanelDot<kPanelBits>::template add<kTokens>(this, input, sums);
  }
};

}  // namespace lacuna::LACUNA_TIER
