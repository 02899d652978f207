// The passes over a whole row of logits.
#include "kernels/elementwise/exp.h"

namespace lacuna::LACUNA_TIER {

HWY_FLATTEN void group_maxima(const float* x, size_t size, float* maxima) {
  const Floats d;
  for (; size >= kLogitGroup; size -= kLogitGroup, x += kLogitGroup) {
    FloatVector top = hn::LoadU(d, x);
    unroll<kLogitGroup / kLanes, 1>(
        [&]<size_t kVector>() { top = hn::Max(top, hn::LoadU(d, x + kVector * kLanes)); });
    *maxima++ = hn::GetLane(hn::MaxOfLanes(d, top));
  }
  for (size_t i = 0; i < size; ++i) *maxima = i == 0 || x[i] > *maxima ? x[i] : *maxima;
}

HWY_FLATTEN double sum_exponentials(const float* x, size_t size, float top, float factor) {
  // Floats would lose the small terms of a longer sum.
  constexpr size_t kChunk = 16 * kLanes;
  const Floats d;
  double total = 0;
  for (size_t first = 0; first < size; first += kChunk) {
    FloatVector sum = hn::Zero(d);
    for_each_vector(smaller(kChunk, size - first), [&](size_t i, size_t lanes) {
      const FloatVector exponent = hn::Mul(
          hn::Sub(load_first(d, x + first + i, lanes), hn::Set(d, top)), hn::Set(d, factor));
      const auto counts = hn::And(hn::FirstN(d, lanes), hn::Gt(exponent, hn::Set(d, -60.0F)));
      sum = hn::Add(sum, hn::IfThenElseZero(counts, fading_exp(exponent)));
    });
    total += hn::GetLane(hn::SumOfLanes(d, sum));
  }
  return total;
}

}  // namespace lacuna::LACUNA_TIER
