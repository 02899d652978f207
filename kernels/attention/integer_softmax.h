// From a query's scores in a segment to its weights as bytes. Scores are in units of ln 2, and the
// top one is rounded to a whole number. So sums change their top score exactly, and it makes no
// difference whether a segment is added to them or merged.
//
// Each step has a long chain of operations that wait for each other, so it pays to take several
// queries through one, and then through the next.
#pragma once

#include LACUNA_CACHE_DOT_HEADER
#include "kernels/attention/seen.h"
#include "kernels/unpack/widen.h"

namespace lacuna::LACUNA_TIER {

/// The positions whose weights are packed into one vector.
constexpr size_t kPackedPositions = 4 * kLanes;
/// Far smaller weights would make subnormal numbers, which are slow.
constexpr float kLowestExponent = -40;

/// 2^x within 0.18%, which is less than a weight loses as a byte.
HWY_INLINE FloatVector rough_exp2(FloatVector x) {
  const Floats d;
  x = hn::Max(x, hn::Set(d, kLowestExponent));
  const FloatVector shifted = hn::Add(x, hn::Set(d, kRounder));
  const FloatVector rest = hn::Sub(x, hn::Sub(shifted, hn::Set(d, kRounder)));
  const FloatVector slope = hn::MulAdd(rest, hn::Set(d, 0.238428936F), hn::Set(d, 0.703448006F));
  const FloatVector power = hn::MulAdd(rest, slope, hn::Set(d, 1.00044314F));
  const WordVector exponent = hn::ShiftLeft<23>(hn::BitCast(Words(), shifted));
  return hn::BitCast(d, hn::Add(hn::BitCast(Words(), power), exponent));
}

/// 2^(score - top) for whole numbers, and at most 1. In vectors, since the compiler would give
/// scalars branches that cannot be predicted.
HWY_INLINE float share_below(float score, float top) {
  const hn::Full128<float> d;
  const auto below =
      hn::Max(hn::Min(hn::Set(d, score - top), hn::Zero(d)), hn::Set(d, kLowestExponent));
  const auto exponent =
      hn::BitCast(hn::Full128<int32_t>(), hn::Add(below, hn::Set(d, kRounder + 127)));
  return hn::GetLane(hn::BitCast(d, hn::ShiftLeft<23>(exponent)));
}

/// What a query's sums and a segment's are multiplied by, when they are added.
struct Shares {
  float of_earlier;
  float of_segment;  ///< 0 if its values are skipped.
};

HWY_INLINE Shares add_weights(Query& query, float top_score, float weight_sum) {
  const bool keeps_top = query.weight_sum != 0 && query.top_score > top_score;
  const float top = keeps_top ? query.top_score : top_score;
  const Shares shares{share_below(query.top_score, top), share_below(top_score, top)};
  const float earlier = query.weight_sum * shares.of_earlier;
  const float added = weight_sum * shares.of_segment;
  query.top_score = top;
  query.weight_sum = earlier + added;
  // Such a segment cannot have had the top score, so the earlier sums stay as they are.
  const bool skips = integer_segment::rounds_to_nothing(added, earlier, query.end - query.first);
  return {shares.of_earlier, skips ? 0 : shares.of_segment};
}

/// One query's share of a segment. Most see all of it, and for those the loops have no masks.
struct SoftmaxRow {
  [[nodiscard]] HWY_INLINE bool is_partial() const {
    return seen.end - seen.first != kSegmentPositions;
  }

  /// Calls `body(position)` for each group of packed positions.
  template <bool kIsPartial, class Body>
  HWY_INLINE void for_each_group(const Body& body) const {
    const Range lanes =
        kIsPartial ? rounded_out(seen, kPackedPositions) : Range{0, kSegmentPositions};
    for (size_t at = lanes.first; at < lanes.end; at += kPackedPositions) body(at);
  }

  template <bool kIsPartial>
  HWY_INLINE void find_top() {
    const Floats d;
    if (kIsPartial)
      fill_hidden(scores, rounded_out(seen, kPackedPositions), seen, scores[seen.first]);
    FloatVector top = hn::Set(d, scores[seen.first]);
    for_each_group<kIsPartial>([&](size_t at) LACUNA_INLINE_LAMBDA {
      FloatQuad quad;
      unroll<4>(
          [&]<size_t kIndex>() { quad[kIndex] = hn::Load(d, scores + at + kIndex * kLanes); });
      top = hn::Max(top, PlainDot<0>::reach(quad));
    });
    top_score = hn::GetLane(hn::Round(hn::MaxOfLanes(d, top)));
  }

  /// Each score becomes its weight times its value's scale.
  template <bool kIsPartial>
  HWY_INLINE void weigh(const uint8_t* value_scales) {
    const Floats d;
    const Words words;
    const FloatVector top = hn::Set(d, top_score);
    float* const numbers = scores;
    FloatVector sum = hn::Zero(d);
    FloatVector most = hn::Zero(d);
    for_each_group<kIsPartial>([&](size_t first) LACUNA_INLINE_LAMBDA {
      FloatQuad weights;
      FloatQuad scaled;
      unroll<4>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
        const size_t at = first + kIndex * kLanes;
        weights[kIndex] = rough_exp2(hn::Sub(hn::Load(d, numbers + at), top));
        scaled[kIndex] = hn::Mul(weights[kIndex], widen<Dtype::fp32>(d, value_scales, at));
        if constexpr (kIsPartial) {
          const auto before = [&](size_t position) {
            return hn::Lt(lane_numbers(words), hn::Set(words, static_cast<int32_t>(position - at)));
          };
          const auto is_seen = hn::RebindMask(d, hn::AndNot(before(seen.first), before(seen.end)));
          weights[kIndex] = hn::IfThenElseZero(is_seen, weights[kIndex]);
          scaled[kIndex] = hn::IfThenElseZero(is_seen, scaled[kIndex]);
        }
        hn::Store(scaled[kIndex], d, numbers + at);
      });
      sum = hn::Add(sum, sum_of(weights));
      most = hn::Max(most, ValueDot::reach(scaled));
    });
    reach = hn::GetLane(hn::MaxOfLanes(d, most));
    // What is not finite must reach the result, though the exponential's clamp may hide it.
    weight_sum = hn::GetLane(hn::SumOfLanes(d, sum)) + (reach + top_score) * 0;
  }

  [[nodiscard]] HWY_INLINE float level_scale() const {
    return reach > integer_segment::kNegligible ? reach * (1 / ValueDot::kLimit) : 0;
  }

  /// Writes a level for each position of the segment. Returns their sum, where values have an
  /// offset.
  template <bool kIsPartial>
  HWY_INLINE int32_t round(uint8_t* levels) const {
    const Floats d;
    const Words words;
    const FloatVector inverse =
        hn::Set(d, reach > integer_segment::kNegligible ? ValueDot::kLimit / reach : 0);
    const FloatVector rounder = hn::Set(d, kRounder);
    const float* const numbers = scores;
    const hn::Repartition<uint64_t, Words> wide;
    auto sums = hn::Zero(wide);
    if (kIsPartial) __builtin_memset(levels, 0, kSegmentPositions);
    for_each_group<kIsPartial>([&](size_t at) LACUNA_INLINE_LAMBDA {
      WordVector quad[4];
      unroll<4>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
        quad[kIndex] = hn::BitCast(
            words, hn::MulAdd(hn::Load(d, numbers + at + kIndex * kLanes), inverse, rounder));
      });
      const hn::RebindToUnsigned<Octets> bytes;
      const auto packed = hn::BitCast(bytes, pack_levels(quad));
      hn::Store(packed, bytes, levels + at);
      if (integer_segment::kValueOffset != 0) sums = hn::Add(sums, hn::SumsOf8(packed));
    });
    if (integer_segment::kValueOffset == 0) return 0;
    return static_cast<int32_t>(hn::GetLane(hn::SumOfLanes(wide, sums)));
  }

  float* scores;  ///< [kSegmentPositions]
  Range seen;
  float top_score;
  float weight_sum;
  float reach;  ///< Of the scaled weights.
};

}  // namespace lacuna::LACUNA_TIER
