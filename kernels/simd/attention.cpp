// Attention within one segment of the KV cache. Both of its products add up stored rows, each
// times a number, so no sum crosses lanes and a hidden position adds an exact zero.
#include "kernels/simd/exp.h"
#include "kernels/simd/widen.h"

namespace lacuna::LACUNA_TIER {
namespace {

constexpr size_t kQueriesAtOnce = 4;
constexpr size_t kVectorsAtOnce = kRegisters / 8;

/// Rows [first, end) of a stored matrix.
struct StoredRows {
  const uint8_t* numbers;
  size_t stride;
  size_t first;
  size_t end;
};

template <Dtype kDtype, size_t kQueries, size_t kVectors>
HWY_INLINE void combine_columns(const float* const* factors, StoredRows rows, size_t col,
                                float* const* results) {
  const Floats d;
  FloatVector sums[kQueries][kVectors];
  unroll<kQueries * kVectors>(
      [&]<size_t kSum>() { sums[kSum / kVectors][kSum % kVectors] = hn::Zero(d); });
  for (size_t row = rows.first; row < rows.end; ++row) {
    FloatVector stored[kVectors];
    unroll<kVectors>([&]<size_t kVector>() {
      stored[kVector] = widen<kDtype>(d, rows.numbers, row * rows.stride + col + kVector * kLanes);
    });
    unroll<kQueries>([&]<size_t kQuery>() {
      const FloatVector factor = hn::Set(d, factors[kQuery][row]);
      unroll<kVectors>([&]<size_t kVector>() {
        sums[kQuery][kVector] = hn::MulAdd(factor, stored[kVector], sums[kQuery][kVector]);
      });
    });
  }
  unroll<kQueries * kVectors>([&]<size_t kSum>() {
    hn::StoreU(sums[kSum / kVectors][kSum % kVectors], d,
               results[kSum / kVectors] + col + kSum % kVectors * kLanes);
  });
}

/// results[query][col] = the sum of factors[query][row] x rows[row][col], for whole vectors.
template <Dtype kDtype, size_t kQueries>
HWY_FLATTEN HWY_NOINLINE void combine(const float* const* factors, StoredRows rows, size_t col,
                                      size_t end_col, float* const* results) {
  for (; col + kVectorsAtOnce * kLanes <= end_col; col += kVectorsAtOnce * kLanes) {
    combine_columns<kDtype, kQueries, kVectorsAtOnce>(factors, rows, col, results);
  }
  for (; col < end_col; col += kLanes) {
    combine_columns<kDtype, kQueries, 1>(factors, rows, col, results);
  }
}

/// Turns the scores in [first, end), whole vectors, into weights. `scales` are int8's, or null.
HWY_FLATTEN void weigh(float* scores, size_t first, size_t end, float unit, const uint8_t* scales,
                       Query& query) {
  const Floats d;
  using Positions = hn::RebindToSigned<Floats>;
  const FloatVector first_visible = hn::Set(d, static_cast<float>(query.first));
  const FloatVector end_visible = hn::Set(d, static_cast<float>(query.end));
  const auto visible = [&](size_t position) {
    const FloatVector positions = hn::ConvertTo(
        d,
        hn::Add(lane_numbers(Positions()), hn::Set(Positions(), static_cast<int32_t>(position))));
    return hn::And(hn::Ge(positions, first_visible), hn::Lt(positions, end_visible));
  };
  const auto scaled = [&](FloatVector numbers, size_t index) {
    return scales == nullptr ? numbers : hn::Mul(numbers, widen<Dtype::fp32>(d, scales, index));
  };
  FloatVector top = hn::Set(d, -__builtin_inff());
  FloatVector poison = hn::Zero(d);  // The clamp in the exponential would swallow a NaN.
  for (size_t position = first; position < end; position += kLanes) {
    const FloatVector score =
        scaled(hn::Mul(hn::Load(d, scores + position), hn::Set(d, unit)), position);
    hn::Store(score, d, scores + position);
    top = hn::IfThenElse(visible(position), hn::Max(top, score), top);
    poison = hn::Or(poison, hn::IfThenElseZero(visible(position), hn::Sub(score, score)));
  }
  top = hn::MaxOfLanes(d, top);
  FloatVector sum = poison;
  for (size_t position = first; position < end; position += kLanes) {
    const FloatVector weight = clamped_exp(hn::Sub(hn::Load(d, scores + position), top));
    sum = hn::Add(sum, hn::IfThenElseZero(visible(position), weight));
    hn::Store(hn::IfThenElseZero(visible(position), scaled(weight, kSegmentPositions + position)),
              d, scores + position);
  }
  query.top_score = hn::GetLane(top);
  query.weight_sum = hn::GetLane(hn::SumOfLanes(d, sum));
}

/// Adds what the high bytes of the keys' loud channels give to the scores in [first, end).
HWY_FLATTEN void add_high_bytes(SegmentShape shape, const uint8_t* segment, const float* query,
                                size_t first, size_t end, float* scores) {
  const Floats d;
  const uint8_t* rows = segment + high_bytes_offset(shape);
  for (size_t row = 0; row < loud_count(shape); ++row) {
    const FloatVector factor = hn::Set(d, kHighByteWeight * query[shape.loud_channels[row]]);
    for (size_t at = first; at < end; at += kLanes) {
      const FloatVector high = widen<Dtype::int8>(d, rows, row * kSegmentPositions + at);
      hn::Store(hn::MulAdd(factor, high, hn::Load(d, scores + at)), d, scores + at);
    }
  }
}

template <Dtype kDtype, size_t kQueries>
void attend_together(SegmentShape shape, const uint8_t* segment, Query* queries) {
  alignas(kCacheLine) float scores[kQueries][kSegmentPositions];
  const float* vectors[kQueries];
  float* weights[kQueries];
  float* results[kQueries];
  size_t first = kSegmentPositions;
  size_t end = 0;
  for (size_t i = 0; i < kQueries; ++i) {
    vectors[i] = queries[i].vector;
    weights[i] = scores[i];
    results[i] = queries[i].weighted;
    first = smaller(first, queries[i].first);
    end = larger(end, queries[i].end);
  }
  const size_t first_lane = first / kLanes * kLanes;
  const size_t end_lane = round_up(end, kLanes);
  const uint8_t* values = segment + shape.head_dim * kSegmentPositions * kBitsOf<kDtype> / 8;
  const uint8_t* scales = kDtype == Dtype::int8 ? segment + segment_numbers(shape) : nullptr;
  const float unit = 1 / __builtin_sqrtf(static_cast<float>(shape.head_dim));

  combine<kDtype, kQueries>(vectors, {segment, kSegmentPositions, 0, shape.head_dim}, first_lane,
                            end_lane, weights);
  for (size_t i = 0; i < kQueries; ++i) {
    if constexpr (kDtype == Dtype::int8) {
      add_high_bytes(shape, segment, vectors[i], first_lane, end_lane, scores[i]);
    }
    weigh(scores[i], first_lane, end_lane, unit, scales, queries[i]);
  }
  combine<kDtype, kQueries>(weights, {values, padded_dim(shape), first, end}, 0,
                            round_up(shape.head_dim, kLanes), results);
}

}  // namespace

void attend(SegmentShape shape, const uint8_t* segment, Query* queries, size_t count) {
  for (size_t i = 0; i < count; i += kQueriesAtOnce) {
    with_constant<kQueriesAtOnce>(smaller(kQueriesAtOnce, count - i), [&]<size_t kQueries>() {
      if (shape.type == CacheType::fp16) {
        attend_together<Dtype::fp16, kQueries>(shape, segment, queries + i);
      } else {
        attend_together<Dtype::int8, kQueries>(shape, segment, queries + i);
      }
    });
  }
}

}  // namespace lacuna::LACUNA_TIER
