// From one query's scores in a segment to its weights, in two steps. Each step has a long chain of
// operations that wait for each other, so it pays to take all the queries through one, and then
// through the other.
#pragma once

#include "kernels/attention/seen.h"
#include "kernels/elementwise/exp.h"

namespace lacuna::LACUNA_TIER {

/// Leaves the highest score, not yet scaled, in `top_score`. That is NaN if any is not finite.
HWY_INLINE void find_top(float* scores, Range lanes, Query& query) {
  const Floats d;
  fill_hidden(scores, lanes, {query.first, query.end}, scores[query.first]);
  FloatVector top = hn::Load(d, scores + lanes.first);
  FloatVector poison = hn::Zero(d);
  for (size_t position = lanes.first; position < lanes.end; position += kLanes) {
    const FloatVector score = hn::Load(d, scores + position);
    top = hn::Max(top, score);
    poison = hn::MulAdd(score, hn::Zero(d), poison);
  }
  query.top_score = hn::AllTrue(d, hn::Eq(poison, poison)) ? hn::GetLane(hn::MaxOfLanes(d, top))
                                                           : __builtin_nanf("");
}

/// Turns the scores, times `unit`, into weights: zero where the query sees nothing.
HWY_INLINE void weigh(float* scores, Range lanes, float unit, Query& query) {
  const Floats d;
  const float top = query.top_score;
  // The clamp in the exponential may swallow a NaN.
  const FloatVector poison = hn::Set(d, top - top);
  FloatVector sum = poison;
  for (size_t position = lanes.first; position < lanes.end; position += kLanes) {
    const FloatVector below = hn::Sub(hn::Load(d, scores + position), hn::Set(d, top));
    const FloatVector weight = fading_exp(hn::Mul(below, hn::Set(d, unit)));
    hn::Store(weight, d, scores + position);
    sum = hn::Add(sum, weight);
  }
  if (query.end - query.first != lanes.end - lanes.first) {
    fill_hidden(scores, lanes, {query.first, query.end}, 0);
    sum = poison;
    for (size_t position = lanes.first; position < lanes.end; position += kLanes) {
      sum = hn::Add(sum, hn::Load(d, scores + position));
    }
  }
  query.top_score = top * unit;
  query.weight_sum = hn::GetLane(hn::SumOfLanes(d, sum));
}

}  // namespace lacuna::LACUNA_TIER
