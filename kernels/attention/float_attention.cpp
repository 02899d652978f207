// Attention to one segment of a KV cache of floats. Both of its products add up stored rows, each
// times a number, so no sum crosses lanes and a hidden position adds an exact zero.
#include "kernels/attention/weigh.h"
#include "kernels/prefetch.h"
#include "kernels/unpack/widen.h"

namespace lacuna::LACUNA_TIER {
namespace {

/// The registers hold the sums of so many vectors, for a few queries or for a batch's.
constexpr size_t kSlabVectors = kRegisters / 8;
constexpr size_t kFewQueries = 4;
constexpr size_t kBatchQueries = 6;
constexpr size_t kSlabCols = kSlabVectors * kLanes;
/// As floats, they take 16 KiB: half of a first-level cache.
constexpr size_t kSlabRows = 4096 / kSlabCols;

/// Whether so many queries repay the widening of the cache.
constexpr bool is_batch(size_t queries) { return queries > 2 * kFewQueries; }

/// For each query, results[col] = the sum of factors[row] x numbers[row][col].
struct Combination {
  const uint8_t* numbers;
  size_t stride;
  Range rows;
  Range cols;  ///< Whole vectors.
  const float* const* factors;
  float* const* results;
};

/// The rows start at `first`, and the results at `col`. `visit` sees the vectors of each row.
template <Dtype kDtype, size_t kQueries, size_t kVectors, class Visit>
HWY_INLINE void combine_columns(const Combination& work, const uint8_t* first, size_t col,
                                bool continues, const Visit& visit) {
  const Floats d;
  FloatVector sums[kQueries][kVectors];
  const float* factors[kQueries];
  const auto for_each_sum = [&](const auto& body) LACUNA_INLINE_LAMBDA {
    unroll<kQueries * kVectors>([&]<size_t kSum>() LACUNA_INLINE_LAMBDA {
      body(sums[kSum / kVectors][kSum % kVectors],
           work.results[kSum / kVectors] + col + kSum % kVectors * kLanes);
    });
  };
  for_each_sum([&](FloatVector& sum, const float* /*result*/) { sum = hn::Zero(d); });
  if (continues) {
    for_each_sum([&](FloatVector& sum, const float* result) { sum = hn::LoadU(d, result); });
  }
  unroll<kQueries>([&]<size_t kQuery>() { factors[kQuery] = work.factors[kQuery]; });
  const size_t row_bytes = work.stride * kBitsOf<kDtype> / 8;
  for (size_t row = work.rows.first, end = work.rows.end; row < end; ++row, first += row_bytes) {
    FloatVector stored[kVectors];
    unroll<kVectors>(
        [&]<size_t kVector>() { stored[kVector] = widen<kDtype>(d, first, kVector * kLanes); });
    visit(stored);
    unroll<kQueries>([&]<size_t kQuery>() LACUNA_INLINE_LAMBDA {
      const FloatVector factor = hn::Set(d, factors[kQuery][row]);
      unroll<kVectors>([&]<size_t kVector>() {
        sums[kQuery][kVector] = hn::MulAdd(factor, stored[kVector], sums[kQuery][kVector]);
      });
    });
  }
  for_each_sum([&](FloatVector& sum, float* result) { hn::StoreU(sum, d, result); });
}

constexpr auto kNoVisit = [](const auto& /*row*/) {};

template <Dtype kDtype>
HWY_INLINE const uint8_t* address_of(const Combination& work, size_t row, size_t col) {
  return work.numbers + (row * work.stride + col) * kBitsOf<kDtype> / 8;
}

/// A few queries read the cache as it is. Memory is their bound.
template <Dtype kDtype, size_t kQueries>
HWY_FLATTEN HWY_NOINLINE void combine_few(const Combination& work, Lookahead& lookahead) {
  Lookahead ahead = lookahead;
  const auto fetch = [&](const auto& /*row*/) LACUNA_INLINE_LAMBDA { ahead.advance(); };
  const auto first = [&](size_t col) { return address_of<kDtype>(work, work.rows.first, col); };
  size_t col = work.cols.first;
  for (; col + kSlabCols <= work.cols.end; col += kSlabCols) {
    combine_columns<kDtype, kQueries, kSlabVectors>(work, first(col), col, false, fetch);
  }
  lookahead = ahead;
  for (; col < work.cols.end; col += kLanes) {
    combine_columns<kDtype, kQueries, 1>(work, first(col), col, false, kNoVisit);
  }
}

/// The first queries of a batch read the cache, and fill the slab. So their arithmetic hides the
/// wait for it.
template <Dtype kDtype>
HWY_FLATTEN HWY_NOINLINE void start_slab(const Combination& work, size_t col, float* slab,
                                         bool continues) {
  combine_columns<kDtype, kBatchQueries, kSlabVectors>(
      work, address_of<kDtype>(work, work.rows.first, col), col, continues,
      [&slab](const auto& row) LACUNA_INLINE_LAMBDA {
        unroll<kSlabVectors>(
            [&]<size_t kVector>() { hn::Store(row[kVector], Floats(), slab + kVector * kLanes); });
        slab += kSlabCols;
      });
}

HWY_INLINE Combination from_query(Combination work, size_t query) {
  work.factors += query;
  work.results += query;
  return work;
}

/// The other queries read the slab.
HWY_FLATTEN HWY_NOINLINE void combine_slab(const Combination& work, size_t queries, size_t col,
                                           const float* slab, bool continues,
                                           Lookahead& lookahead) {
  Combination part = work;
  part.stride = kSlabCols;
  for (size_t query = kBatchQueries; query < queries; query += kBatchQueries) {
    lookahead.advance();
    combine_columns<Dtype::fp32, kBatchQueries, kSlabVectors>(
        from_query(part, query), reinterpret_cast<const uint8_t*>(slab), col, continues, kNoVisit);
  }
}

/// Many queries share the work of widening a slab of the cache. The sums keep their order, and so
/// their bits. The lists of `work` go on to a whole number of `kBatchQueries`.
template <Dtype kDtype>
void combine(Combination work, size_t queries, Lookahead& lookahead) {
  alignas(kCacheLine) float slab[kSlabRows * kSlabCols];
  for (size_t& col = work.cols.first; is_batch(queries) && col + kSlabCols <= work.cols.end;
       col += kSlabCols) {
    for (size_t row = work.rows.first; row < work.rows.end; row += kSlabRows) {
      Combination part = work;
      part.rows = {row, smaller(row + kSlabRows, work.rows.end)};
      lookahead.advance();
      start_slab<kDtype>(part, col, slab, row != work.rows.first);
      combine_slab(part, queries, col, slab, row != work.rows.first, lookahead);
    }
  }
  Lookahead none;
  for (size_t query = 0; query < queries && work.cols.first < work.cols.end; query += kFewQueries) {
    with_constant<kFewQueries>(smaller(kFewQueries, queries - query), [&]<size_t kQueries>() {
      combine_few<kDtype, kQueries>(from_query(work, query), query == 0 ? lookahead : none);
    });
  }
}

/// How often the lookahead advances, for a whole segment.
size_t lookahead_turns(const SegmentShape& shape, size_t queries) {
  const size_t key_slabs = kSegmentPositions / kSlabCols;
  const size_t value_slabs = shape.head_dim / kSlabCols;
  if (!is_batch(queries)) {
    return key_slabs * shape.head_dim + value_slabs * kSegmentPositions;
  }
  return queries + divide_up(queries, kBatchQueries) *
                       (key_slabs * divide_up(shape.head_dim, kSlabRows) +
                        value_slabs * divide_up(kSegmentPositions, kSlabRows));
}

HWY_FLATTEN HWY_NOINLINE void weigh_scores(size_t head_dim, Range lanes, float* const* scores,
                                           Query* parts, size_t count, Lookahead& lookahead) {
  const float unit = 1 / __builtin_sqrtf(static_cast<float>(head_dim));
  for (size_t i = 0; i < count; ++i) find_top(scores[i], lanes, parts[i]);
  Lookahead ahead = lookahead;
  for (size_t i = 0; i < count; ++i) {
    ahead.advance();
    weigh(scores[i], lanes, unit, parts[i]);
  }
  lookahead = ahead;
}

/// Gives each part the result of this segment alone. Their positions count from its start.
template <Dtype kDtype>
void attend_alone(const Segment& segment, Query* parts, size_t count) {
  const SegmentShape& shape = segment.shape;
  alignas(kCacheLine) float scores[kQueriesAtOnce][kSegmentPositions];
  const float* vectors[kQueriesAtOnce];
  float* weights[kQueriesAtOnce];
  float* results[kQueriesAtOnce];
  Range seen{kSegmentPositions, 0};
  for (size_t i = 0; i < round_up(count, kBatchQueries); ++i) {
    // The last query fills up the lists. Its results are then written more than once.
    const size_t own = smaller(i, count - 1);
    vectors[i] = parts[own].vector;
    weights[i] = scores[own];
    results[i] = parts[own].weighted;
    seen = {smaller(seen.first, parts[own].first), larger(seen.end, parts[own].end)};
  }
  const Range lanes = rounded_out(seen, is_batch(count) ? kSlabCols : kLanes);
  Lookahead lookahead(segment.next, 0, segment.next == nullptr ? 0 : segment_bytes(shape),
                      lookahead_turns(shape, count), segment.fetching);

  combine<kDtype>({segment.bytes, kSegmentPositions, {0, shape.head_dim}, lanes, vectors, weights},
                  count, lookahead);
  weigh_scores(shape.head_dim, lanes, weights, parts, count, lookahead);
  const uint8_t* values = segment.bytes + shape.head_dim * kSegmentPositions * kBitsOf<kDtype> / 8;
  const Range channels{0, round_up(shape.head_dim, kLanes)};
  combine<kDtype>({values, padded_dim(shape), seen, channels, weights, results}, count, lookahead);
}

HWY_FLATTEN void merge(const SegmentShape& shape, const Query* parts, Query* totals, size_t count) {
  const Floats d;
  const size_t width = padded_dim(shape);
  for (size_t i = 0; i < count; ++i) {
    const Query& part = parts[i];
    Query& total = totals[i];
    if (total.weight_sum == 0) {
      __builtin_memcpy(total.weighted, part.weighted, width * sizeof(float));
      total.top_score = part.top_score;
      total.weight_sum = part.weight_sum;
      continue;
    }
    // Which of the two is higher cannot be predicted, so this has no branch.
    const FloatVector tops[] = {hn::Set(d, total.top_score), hn::Set(d, part.top_score)};
    const FloatVector fading = fading_exp(hn::Neg(hn::Abs(hn::Sub(tops[0], tops[1]))));
    const auto is_higher = hn::Gt(tops[1], tops[0]);
    const FloatVector old_share = hn::IfThenElse(is_higher, fading, hn::Set(d, 1));
    const FloatVector new_share = hn::IfThenElse(is_higher, hn::Set(d, 1), fading);
    const auto blend = [&](FloatVector old_sum, FloatVector new_sum) {
      return hn::MulAdd(old_sum, old_share, hn::Mul(new_sum, new_share));
    };
    float* sums = total.weighted;
    const float* addends = part.weighted;
    for (size_t at = 0; at < shape.head_dim; at += kLanes) {
      hn::StoreU(blend(hn::LoadU(d, sums + at), hn::LoadU(d, addends + at)), d, sums + at);
    }
    total.weight_sum =
        hn::GetLane(blend(hn::Set(d, total.weight_sum), hn::Set(d, part.weight_sum)));
    total.top_score = hn::GetLane(hn::Max(tops[0], tops[1]));
  }
}

void attend(const Segment& segment, Query* queries, size_t count) {
  static_assert(kQueriesAtOnce % kBatchQueries == 0);
  Query parts[kQueriesAtOnce];
  for (size_t i = 0; i < count; ++i) {
    const Range seen = seen_in(segment, queries[i]);
    parts[i].vector = queries[i].vector;
    parts[i].first = seen.first;
    parts[i].end = seen.end;
    parts[i].weighted = segment.scratch + i * padded_dim(segment.shape);
  }
  with_float_dtype(segment.shape.type,
                   [&]<Dtype kDtype>() { attend_alone<kDtype>(segment, parts, count); });
  merge(segment.shape, parts, queries, count);
}

void finish(const SegmentShape& shape, const Query& query, float* output) {
  const Floats d;
  const FloatVector scale = hn::Set(d, 1 / query.weight_sum);
  for_each_vector(shape.head_dim, [&](size_t at, size_t lanes) {
    store_first(hn::Mul(hn::LoadU(d, query.weighted + at), scale), d, output + at, lanes);
  });
}

}  // namespace

const AttentionKernels kFloatAttention{
    .store = store_floats, .prepare = nullptr, .attend = attend, .merge = merge, .finish = finish};

}  // namespace lacuna::LACUNA_TIER
