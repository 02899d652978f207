// A tier that sums in pairs has two sums of 16 bits in each lane. In a batch it *weaves* the two
// blocks of a span, so that the low sum takes all the products of the first block, and the high sum
// all those of the second. Sums of 3 and 4 bits then need widening half as often. The wider types
// are woven because they share the input.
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

/// A bit for each *risky* step of a block: one with a pair of levels whose products with weights of
/// up to 255 may not fit in 16 bits. One or two steps in a hundred are risky.
HWY_INLINE uint32_t risky_steps(const uint8_t* levels) {
  const hn::CappedTag<int32_t, rotated::kSteps> words;
  const hn::Repartition<int16_t, decltype(words)> pairs;
  uint32_t steps = 0;
  for (size_t step = 0; step < rotated::kSteps; step += hn::MaxLanes(words)) {
    const auto both = load_bytes(pairs, levels + step * tiled::kSlots);
    const auto sums = hn::Add(hn::ShiftRight<8>(hn::ShiftLeft<8>(both)), hn::ShiftRight<8>(both));
    const auto risky = hn::VecFromMask(pairs, hn::Gt(hn::Abs(sums), hn::Set(pairs, 128)));
    uint8_t bits[8];
    hn::StoreMaskBits(words, hn::Ne(hn::BitCast(words, risky), hn::Zero(words)), bits);
    steps |= uint32_t{bits[0]} << step;
  }
  return steps;
}

}  // namespace lacuna::LACUNA_TIER
