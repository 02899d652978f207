// A tier that sums in pairs has two sums of 16 bits in each lane. In a batch it *weaves* the two
// blocks of a span, so that the low sum takes all the products of the first block, and the high sum
// all those of the second. Sums of 3 and 4 bits then need widening half as often. Those of 5 are
// woven because they share the input.
#pragma once

#include "kernels/unpack/unpack.h"

namespace lacuna::LACUNA_TIER {

/// Each step of `first` gives its second pair of bytes for the first pair of `second`.
HWY_INLINE void weave(OctetVector& first, OctetVector& second) {
  const hn::Repartition<uint32_t, Octets> steps;
  const hn::Repartition<uint16_t, Octets> pairs;
  const auto lowered = hn::BitCast(pairs, hn::ShiftRight<16>(hn::BitCast(steps, first)));
  const auto raised = hn::BitCast(pairs, hn::ShiftLeft<16>(hn::BitCast(steps, second)));
  first = hn::BitCast(Octets(), hn::OddEven(raised, hn::BitCast(pairs, first)));
  second = hn::BitCast(Octets(), hn::OddEven(hn::BitCast(pairs, second), lowered));
}

/// The same for a span of activations that are not yet rounded.
HWY_INLINE void weave_span(float* span) {
  const hn::Repartition<uint64_t, Floats> pairs;
  for (float* at = span; at != span + tiled::kBlockCols; at += kLanes) {
    const auto first = load_bytes(pairs, at);
    const auto second = load_bytes(pairs, at + tiled::kBlockCols);
    hn::StoreU(hn::BitCast(Floats(), hn::InterleaveLower(pairs, first, second)), Floats(), at);
    hn::StoreU(hn::BitCast(Floats(), hn::InterleaveUpper(pairs, first, second)), Floats(),
               at + tiled::kBlockCols);
  }
}

}  // namespace lacuna::LACUNA_TIER
