// The dot products of attention, with the products that widen bytes to 16 bits.
#pragma once

#include "kernels/arm/dot_widening.h"
#include "kernels/attention/cache_dot.h"

namespace lacuna::LACUNA_TIER {

/// The sums that the registers hold: so many vectors, by so many queries.
constexpr size_t kTileSumVectors = 2;
constexpr size_t kTileQueries = kRegisters / 8;

struct KeyDot : PlainDot<127> {
  static constexpr size_t kDepth = 4;

  template <size_t kStep>
  static HWY_INLINE WordVector add(WordVector sums, const OctetVector (&keys)[4],
                                   const uint8_t* query) {
    return hn::Add(sums, WordVector(sum_widened<4, 2>(
                             [&](size_t step) { return keys[step].raw; },
                             [&](size_t step) { return broadcast_step(query, step).raw; })));
  }
};

/// The four weights that meet in a lane of 16 bits are scaled by their sum.
struct ValueDot {
  static constexpr size_t kDepth = 4;
  /// Rounding adds 2, and 257 x 255 fits.
  static constexpr float kLimit = 255;

  static HWY_INLINE FloatVector reach(const FloatQuad& weights) { return sum_of(weights); }

  template <size_t kStep>
  static HWY_INLINE WordVector add(WordVector sums, const OctetVector (&values)[4],
                                   const uint8_t* weights) {
    uint16x8_t low;
    uint16x8_t high;
    unroll<4>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
      const uint8x16_t stored = vreinterpretq_u8_s8(values[kIndex].raw);
      const uint8x16_t four = vreinterpretq_u8_s8(broadcast_step(weights, kIndex).raw);
      const uint8x8_t lows[] = {vget_low_u8(stored), vget_low_u8(four)};
      low = kIndex == 0 ? vmull_u8(lows[0], lows[1]) : vmlal_u8(low, lows[0], lows[1]);
#if defined(__aarch64__)
      high = kIndex == 0 ? vmull_high_u8(stored, four) : vmlal_high_u8(high, stored, four);
#else
      const uint8x8_t upper = vget_high_u8(stored);
      high = kIndex == 0 ? vmull_u8(upper, lows[1]) : vmlal_u8(high, upper, lows[1]);
#endif
    });
    return hn::Add(sums, WordVector(add_neighbours(vreinterpretq_s32_u32(vpaddlq_u16(low)),
                                                   vreinterpretq_s32_u32(vpaddlq_u16(high)))));
  }
};

}  // namespace lacuna::LACUNA_TIER
