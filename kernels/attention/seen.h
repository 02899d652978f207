// The positions of a segment that a query sees.
#pragma once

#include "kernels/simd.h"

namespace lacuna::LACUNA_TIER {

struct Range {
  size_t first;
  size_t end;
};

/// Counted from the segment's start.
HWY_INLINE Range seen_in(const Segment& segment, const Query& query) {
  return {larger(query.first, segment.first) - segment.first,
          smaller(query.end - segment.first, kSegmentPositions)};
}

HWY_INLINE Range rounded_out(Range range, size_t grain) {
  return {range.first / grain * grain, round_up(range.end, grain)};
}

/// Few queries have a position that they do not see, so the loops over vectors have no masks.
HWY_INLINE void fill_hidden(float* scores, Range lanes, Range seen, float number) {
  for (size_t position = lanes.first; position < seen.first; ++position) scores[position] = number;
  for (size_t position = seen.end; position < lanes.end; ++position) scores[position] = number;
}

}  // namespace lacuna::LACUNA_TIER
