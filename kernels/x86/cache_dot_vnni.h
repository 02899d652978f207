// The dot products of attention, with VNNI.
#pragma once

#include "kernels/attention/cache_dot.h"
#include "kernels/x86/quads.h"

namespace lacuna::LACUNA_TIER {

/// The sums that the registers hold: so many vectors, by so many queries.
constexpr size_t kTileSumVectors = kRegisters / 8;
constexpr size_t kTileQueries = 6;

struct KeyDot : PlainDot<127> {
  template <size_t kStep>
  static HWY_INLINE WordVector add(WordVector sums, const OctetVector (&keys)[1],
                                   const uint8_t* query) {
    return add_quads(sums, keys[0], broadcast_step(query, kStep));
  }
};

struct ValueDot : PlainDot<255> {
  template <size_t kStep>
  static HWY_INLINE WordVector add(WordVector sums, const OctetVector (&values)[1],
                                   const uint8_t* weights) {
    return add_quads(sums, broadcast_step(weights, kStep), values[0]);
  }
};

}  // namespace lacuna::LACUNA_TIER
