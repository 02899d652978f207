// The recurrent layers. A lane is a channel, or a column of a head's matrix, so no sum crosses
// lanes, and a token gives the same bits alone as in a run.
#include "kernels/prefetch.h"

namespace lacuna::LACUNA_TIER {
namespace {

/// Enough sums to hide the latency of a fused multiply-add.
constexpr size_t kVectorsOfColumns = 4;

/// Some columns of a head's matrix, through a run of tokens.
class DeltaColumns {
 public:
  HWY_INLINE DeltaColumns(float* state, size_t key_dim, size_t value_dim, size_t col)
      : key_dim_(key_dim), value_dim_(value_dim), col_(col) {
    unroll<kVectorsOfColumns>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
      const size_t first = col + kVector * kLanes;
      cells_[kVector] = state + first / kStripCols * kStripCols * key_dim + first % kStripCols;
    });
  }

  /// For the first token. Each later one's is summed as the token before it writes the cells.
  HWY_INLINE void recall(const float* keys) {
    const Floats d;
    unroll<kVectorsOfColumns>([&]<size_t kVector>() { recalled_[kVector] = hn::Zero(d); });
    for (size_t i = 0; i < key_dim_; ++i) {
      unroll<kVectorsOfColumns>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
        const FloatVector cell = hn::LoadU(d, cells_[kVector] + i * kStripCols);
        recalled_[kVector] = hn::MulAdd(hn::Set(d, keys[i]), cell, recalled_[kVector]);
      });
    }
  }

  template <bool kRecalls>
  HWY_INLINE void update(DeltaStep step, const float* next_keys) {
    const Floats d;
    const FloatVector decay = hn::Set(d, step.decay);
    FloatVector corrections[kVectorsOfColumns];
    FloatVector outputs[kVectorsOfColumns];
    unroll<kVectorsOfColumns>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
      const size_t first = smaller(col_ + kVector * kLanes, value_dim_);
      const FloatVector value = load_first(d, step.value + first, value_dim_ - first);
      corrections[kVector] =
          hn::Mul(hn::NegMulAdd(decay, recalled_[kVector], value), hn::Set(d, step.rate));
    });
    unroll<kVectorsOfColumns>(
        [&]<size_t kVector>() { outputs[kVector] = recalled_[kVector] = hn::Zero(d); });
    for (size_t i = 0; i < key_dim_; ++i) {
      const FloatVector key = hn::Set(d, step.key[i]);
      const FloatVector query = hn::Set(d, step.query[i]);
      const FloatVector next_key = hn::Set(d, kRecalls ? next_keys[i] : 0);
      // Strips lie whole pages apart, so a load would wait for the store to the strip before it.
      FloatVector faded[kVectorsOfColumns];
      unroll<kVectorsOfColumns>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
        faded[kVector] = hn::Mul(decay, hn::LoadU(d, cells_[kVector] + i * kStripCols));
      });
      unroll<kVectorsOfColumns>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
        const FloatVector updated = hn::MulAdd(key, corrections[kVector], faded[kVector]);
        hn::StoreU(updated, d, cells_[kVector] + i * kStripCols);
        outputs[kVector] = hn::MulAdd(query, updated, outputs[kVector]);
        if constexpr (kRecalls)
          recalled_[kVector] = hn::MulAdd(next_key, updated, recalled_[kVector]);
      });
    }
    unroll<kVectorsOfColumns>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
      const size_t first = smaller(col_ + kVector * kLanes, value_dim_);
      store_first(outputs[kVector], d, step.output + first, value_dim_ - first);
    });
  }

  /// A token's vectors lie far from the last one's, where the CPU would not look.
  HWY_INLINE void fetch(const DeltaStep& step) const {
    for (size_t at = 0; at < key_dim_ * sizeof(float); at += kCacheLine) {
      prefetch(step.key, at);
      prefetch(step.query, at);
    }
    for (size_t at = 0; at < kVectorsOfColumns * sizeof(FloatVector); at += kCacheLine) {
      prefetch(step.value, col_ * sizeof(float) + at);
    }
  }

 private:
  FloatVector recalled_[kVectorsOfColumns];  ///< key . S
  float* cells_[kVectorsOfColumns];
  size_t key_dim_;
  size_t value_dim_;
  size_t col_;
};

}  // namespace

HWY_FLATTEN void delta_rule(float* state, size_t key_dim, size_t value_dim, const DeltaStep* steps,
                            size_t count) {
  for (size_t col = 0; count != 0 && col < value_dim; col += kVectorsOfColumns * kLanes) {
    DeltaColumns columns(state, key_dim, value_dim, col);
    columns.recall(steps[0].key);
    for (size_t i = 0; i + 1 < count; ++i) {
      if (i + 2 < count) columns.fetch(steps[i + 2]);
      columns.update<true>(steps[i], steps[i + 1].key);
    }
    columns.update<false>(steps[count - 1], nullptr);
  }
}

HWY_FLATTEN void convolve(Filter filter, float* x, size_t size) {
  const Floats d;
  for_each_four_vectors(size, [&]<size_t kCount>(size_t first, size_t lanes) {
    FloatVector sums[kCount];
    unroll<kCount>([&]<size_t kIndex>() { sums[kIndex] = hn::Zero(d); });
    for (size_t tap = 0, at = first; tap < filter.taps; ++tap, at += filter.stride) {
      const float* source = tap + 1 == filter.taps ? x + first : filter.history + at;
      unroll<kCount>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
        const size_t own = at + kIndex * kLanes;
        const FloatVector input = load_first(d, source + kIndex * kLanes, lanes);
        sums[kIndex] = hn::MulAdd(load_first(d, filter.weights + own, lanes), input, sums[kIndex]);
        if (tap != 0) store_first(input, d, filter.history + own - filter.stride, lanes);
      });
    }
    unroll<kCount>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
      store_first(sums[kIndex], d, x + first + kIndex * kLanes, lanes);
    });
  });
}

}  // namespace lacuna::LACUNA_TIER
