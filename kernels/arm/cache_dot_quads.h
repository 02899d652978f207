// The dot products of attention, with ARMv8.2's instructions for signed and for unsigned bytes.
#pragma once

#include "kernels/attention/cache_dot.h"

namespace lacuna::LACUNA_TIER {

/// The sums that the registers hold: so many vectors, by so many queries.
constexpr size_t kTileSumVectors = 4;
constexpr size_t kTileQueries = 4;

struct KeyDot : PlainDot<127> {
  template <size_t kStep>
  static HWY_INLINE WordVector add(WordVector sums, const OctetVector (&keys)[1],
                                   const uint8_t* query) {
    return WordVector(
        vdotq_laneq_s32(sums.raw, keys[0].raw, load_bytes(Octets(), query).raw, kStep));
  }
};

struct ValueDot : PlainDot<255> {
  template <size_t kStep>
  static HWY_INLINE WordVector add(WordVector sums, const OctetVector (&values)[1],
                                   const uint8_t* weights) {
    return WordVector(vreinterpretq_s32_u32(vdotq_laneq_u32(vreinterpretq_u32_s32(sums.raw),
                                                            vreinterpretq_u8_s8(values[0].raw),
                                                            vld1q_u8(weights), kStep)));
  }
};

}  // namespace lacuna::LACUNA_TIER
