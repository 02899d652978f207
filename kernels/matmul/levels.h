// Rounds a block of activations to bytes, and sums those.
#pragma once

#include "kernels/matmul/input_block.h"

namespace lacuna::LACUNA_TIER {

/// Writes the 32 levels of `numbers` x `inverse`. Each half of the block gets lanes that add up to
/// the sum of its levels.
HWY_INLINE void round_levels(const float* numbers, FloatVector inverse, int8_t* levels,
                             WordVector (&halves)[2]) {
  const Floats d;
  const Words words;
  const hn::Rebind<int8_t, Floats> bytes;
  constexpr size_t kVectors = tiled::kBlockCols / kLanes;
  halves[0] = halves[1] = hn::Zero(words);
  unroll<kVectors>([&]<size_t kVector>() {
    const FloatVector rounder = hn::Set(d, kRounder);
    const FloatVector shifted =
        hn::MulAdd(hn::LoadU(d, numbers + kVector * kLanes), inverse, rounder);
    const auto level =
        hn::DemoteTo(bytes, hn::Sub(hn::BitCast(words, shifted), hn::BitCast(words, rounder)));
    hn::StoreU(level, bytes, levels + kVector * kLanes);
    WordVector& half = halves[2 * kVector / kVectors];
    // The bytes are summed, since a NaN rounds to any integer, and sums of those overflow.
    half = hn::Add(half, hn::PromoteTo(words, level));
  });
}

/// The sum of some levels, and its offset's share.
struct LevelSum {
  int32_t sum;
  int32_t offset_share;
};

/// For the parameters, see InputLayout.
template <int kWeightOffset, bool kSumsInPairs>
HWY_INLINE LevelSum add_lanes(WordVector levels) {
  const hn::RebindToUnsigned<Words> d;
  const auto total = [d](auto lanes) { return hn::GetLane(hn::SumOfLanes(d, lanes)); };
  constexpr uint32_t kFactor = 0U - kWeightOffset;
  if constexpr (kSumsInPairs) {
    // Both sums are taken at once: the last two slots count in the high 16 bits.
    alignas(16) static constexpr uint32_t kPlaces[] = {1, 1, 1 << 16, 1 << 16};
    const uint32_t both = total(hn::Mul(hn::BitCast(d, levels), hn::LoadDup128(d, kPlaces)));
    const auto low = static_cast<int16_t>(both);
    const auto high = static_cast<int16_t>((both - low) >> 16);
    return {low + high, static_cast<int32_t>((low * kFactor & 0xFFFF) | high * kFactor << 16)};
  } else {
    const uint32_t sum = total(hn::BitCast(d, levels));
    return {static_cast<int32_t>(sum), static_cast<int32_t>(sum * kFactor)};
  }
}

}  // namespace lacuna::LACUNA_TIER
