// The recurrent layers. A lane is a channel, or a column of a head's matrix, so no sum crosses
// lanes, and a token gives the same bits alone as in a run.
#include "kernels/simd.h"

namespace lacuna::LACUNA_TIER {
namespace {

/// Enough sums to hide the latency of a fused multiply-add.
constexpr size_t kVectorsOfColumns = 4;

/// The columns from `col` on, for one token.
HWY_INLINE void delta_step(float* state, size_t key_dim, size_t value_dim, size_t col,
                           const DeltaStep& step) {
  const Floats d;
  float* cells[kVectorsOfColumns];
  FloatVector sums[kVectorsOfColumns];
  unroll<kVectorsOfColumns>([&]<size_t kVector>() {
    const size_t first = col + kVector * kLanes;
    cells[kVector] = state + first / kStripCols * kStripCols * key_dim + first % kStripCols;
    sums[kVector] = hn::Zero(d);
  });
  for (size_t i = 0; i < key_dim; ++i) {
    const FloatVector key = hn::Set(d, step.key[i]);
    unroll<kVectorsOfColumns>([&]<size_t kVector>() {
      sums[kVector] = hn::MulAdd(key, hn::LoadU(d, cells[kVector] + i * kStripCols), sums[kVector]);
    });
  }

  const FloatVector decay = hn::Set(d, step.decay);
  FloatVector corrections[kVectorsOfColumns];
  unroll<kVectorsOfColumns>([&]<size_t kVector>() {
    const size_t first = smaller(col + kVector * kLanes, value_dim);
    const FloatVector value = load_first(d, step.value + first, value_dim - first);
    corrections[kVector] =
        hn::Mul(hn::NegMulAdd(decay, sums[kVector], value), hn::Set(d, step.rate));
    sums[kVector] = hn::Zero(d);
  });
  const float* const keys = step.key;
  const float* const queries = step.query;
  for (size_t i = 0; i < key_dim; ++i) {
    const FloatVector key = hn::Set(d, keys[i]);
    const FloatVector query = hn::Set(d, queries[i]);
    unroll<kVectorsOfColumns>([&]<size_t kVector>() {
      float* cell = cells[kVector] + i * kStripCols;
      const FloatVector updated =
          hn::MulAdd(key, corrections[kVector], hn::Mul(decay, hn::LoadU(d, cell)));
      hn::StoreU(updated, d, cell);
      sums[kVector] = hn::MulAdd(query, updated, sums[kVector]);
    });
  }
  unroll<kVectorsOfColumns>([&]<size_t kVector>() {
    const size_t first = smaller(col + kVector * kLanes, value_dim);
    store_first(sums[kVector], d, step.output + first, value_dim - first);
  });
}

}  // namespace

HWY_FLATTEN void delta_rule(float* state, size_t key_dim, size_t value_dim, const DeltaStep* steps,
                            size_t count) {
  for (size_t col = 0; col < value_dim; col += kVectorsOfColumns * kLanes) {
    for (size_t i = 0; i < count; ++i) delta_step(state, key_dim, value_dim, col, steps[i]);
  }
}

HWY_FLATTEN void convolve(Filter filter, float* x, size_t size) {
  const Floats d;
  for_each_vector(size, [&](size_t i, size_t lanes) {
    FloatVector sum = hn::Zero(d);
    for (size_t tap = 0, at = i; tap < filter.taps; ++tap, at += filter.stride) {
      const FloatVector input =
          load_first(d, tap + 1 == filter.taps ? x + i : filter.history + at, lanes);
      sum = hn::MulAdd(load_first(d, filter.weights + at, lanes), input, sum);
      if (tap != 0) store_first(input, d, filter.history + at - filter.stride, lanes);
    }
    store_first(sum, d, x + i, lanes);
  });
}

}  // namespace lacuna::LACUNA_TIER
