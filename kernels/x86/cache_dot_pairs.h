// The dot products of attention, with the instruction that adds two products of bytes into 16 bits.
// The factors that meet in such a lane are scaled by their sum, so it never saturates. That costs
// little precision, since large factors seldom meet.
#pragma once

#include "kernels/attention/cache_dot.h"
#include "kernels/x86/row_dot_pairs.h"

namespace lacuna::LACUNA_TIER {

/// The sums that the registers hold: so many vectors, by so many queries.
constexpr size_t kTileSumVectors = 2;
constexpr size_t kTileQueries = 4;

struct KeyDot {
  static constexpr size_t kDepth = 1;
  /// Rounding adds 1 to a pair, and 128 x 255 fits.
  static constexpr float kLimit = 127;

  static HWY_INLINE FloatVector reach(const FloatPair& factors) {
    const auto of = [](FloatVector x) {
      return hn::Max(hn::Abs(x), hn::Abs(hn::Add(x, hn::Shuffle2301(x))));
    };
    return hn::Max(of(factors[0]), of(factors[1]));
  }

  template <size_t kStep>
  static HWY_INLINE WordVector add(WordVector sums, const OctetVector (&keys)[1],
                                   const uint8_t* query) {
    sums = hn::Add(sums, widen_pairs(multiply_bytes(keys[0], broadcast_step(query, kStep))));
    pin(sums);
    return sums;
  }
};

struct ValueDot {
  static constexpr size_t kDepth = 4;
  /// Rounding adds 4 to eight weights, and 258 x 127 fits.
  static constexpr float kLimit = 254;

  static HWY_INLINE FloatVector reach(const FloatQuad& weights) {
    const FloatVector sums = sum_of(weights);
    return hn::Add(sums, hn::Shuffle2301(sums));
  }

  template <size_t kStep>
  static HWY_INLINE WordVector add(WordVector sums, const OctetVector (&values)[4],
                                   const uint8_t* weights) {
    const auto step = [&](size_t i) LACUNA_INLINE_LAMBDA {
      return multiply_bytes(broadcast_step(weights, i), values[i]);
    };
    sums =
        hn::Add(sums, widen_pairs(hn::Add(hn::Add(step(0), step(1)), hn::Add(step(2), step(3)))));
    pin(sums);
    return sums;
  }
};

}  // namespace lacuna::LACUNA_TIER
