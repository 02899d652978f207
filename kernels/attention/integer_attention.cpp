// Attention in integers, to one segment. A lane is a position in the product with the keys, and a
// channel in that with the values. Both sums are exact, so a query's bits do not depend on the
// others.
#include "kernels/attention/integer_softmax.h"
#include "kernels/prefetch.h"

namespace lacuna::LACUNA_TIER {
namespace {

/// The factors that a turn of a product's loop takes: four steps.
constexpr size_t kChunkFactors = 16;
/// The queries whose scores stay in the first-level cache together.
constexpr size_t kSoftmaxRows = 12;
static_assert(kSoftmaxRows % kTileQueries == 0);

/// A single query has the registers for more vectors, and needs them to keep the pipes full.
constexpr size_t slab_vectors(size_t queries) { return queries == 1 ? 4 : kTileSumVectors; }

/// Where the stored levels of a chunk's step lie, for a lane.
struct KeyLevels : KeyDot {
  static constexpr size_t index(size_t chunk, size_t step, size_t lane) {
    return integer_segment::key_index(lane, chunk * kChunkFactors + 4 * step);
  }
};

/// The weights come in the order of `pack_levels`.
struct ValueLevels : ValueDot {
  static constexpr size_t index(size_t chunk, size_t step, size_t lane) {
    constexpr size_t kBlocks = kLanes / 4;
    const size_t position =
        chunk / kBlocks * kPackedPositions + chunk % kBlocks * 4 + step * kLanes;
    return integer_segment::value_index(position, lane);
  }
};

/// The levels that one query multiplies by.
struct Factors {
  const uint8_t* levels;
  int32_t share;  ///< It takes the offset of the stored levels out of a sum.
};

/// A few queries wait for the memory, so they fetch the next segment evenly. A batch has time.
struct Fetcher {
  Lookahead& lookahead;
  Lookahead* within_slabs;  ///< The same, or null for a batch.
};

constexpr bool are_few(size_t queries) { return queries <= 8; }

/// Sums over some `chunks`, for `kVectors` from `lane` on. Calls `take(query, lane, sums)` for
/// each.
template <class Levels, size_t kQueries, size_t kVectors, class Take>
HWY_INLINE void sum_slab(const uint8_t* stored, size_t lane, Range chunks, const Factors* factors,
                         const Fetcher& fetcher, const Take& take) {
  WordVector sums[kQueries][kVectors];
  unroll<kQueries * kVectors>([&]<size_t kSum>() LACUNA_INLINE_LAMBDA {
    sums[kSum / kVectors][kSum % kVectors] = hn::Set(Words(), factors[kSum / kVectors].share);
  });
  stored += Levels::index(0, 0, lane);
  Lookahead* const ahead = fetcher.within_slabs;
  if (ahead == nullptr) fetcher.lookahead.advance();
  for (size_t chunk = chunks.first; chunk < chunks.end; ++chunk) {
    if (ahead != nullptr) ahead->advance();
    const uint8_t* first = stored + Levels::index(chunk, 0, 0);
    unroll<4 / Levels::kDepth>([&]<size_t kPart>() LACUNA_INLINE_LAMBDA {
      constexpr size_t kStep = kPart * Levels::kDepth;
      OctetVector vectors[kVectors][Levels::kDepth];
      unroll<kVectors * Levels::kDepth>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
        constexpr size_t kVector = kIndex / Levels::kDepth;
        constexpr size_t kWithin = kIndex % Levels::kDepth;
        vectors[kVector][kWithin] =
            load_bytes(Octets(), first + Levels::index(0, kStep + kWithin, kVector * kLanes));
      });
      unroll<kQueries * kVectors>([&]<size_t kSum>() LACUNA_INLINE_LAMBDA {
        WordVector& sum = sums[kSum / kVectors][kSum % kVectors];
        sum = Levels::template add<kStep>(sum, vectors[kSum % kVectors],
                                          factors[kSum / kVectors].levels + chunk * kChunkFactors);
      });
    });
  }
  unroll<kQueries * kVectors>([&]<size_t kSum>() LACUNA_INLINE_LAMBDA {
    take(kSum / kVectors, lane + kSum % kVectors * kLanes,
         hn::ConvertTo(Floats(), sums[kSum / kVectors][kSum % kVectors]));
  });
}

/// Both products of a tile cover whatever one of its queries sees.
template <class Row>
HWY_INLINE Range seen_by_any(const Row* rows, size_t count) {
  Range seen = rows[0].seen;
  for (size_t i = 1; i < count; ++i) {
    seen = {smaller(seen.first, rows[i].seen.first), larger(seen.end, rows[i].seen.end)};
  }
  return seen;
}

/// A query whose weights count, on its way to the values.
struct ValueRow {
  Factors factors;
  Range seen;
  float* weighted;
  float earlier_share;
  float scale;
};

class SegmentReader {
 public:
  SegmentReader(const Segment& segment, size_t queries)
      : segment_(segment),
        parts_(integer_segment::parts_of(segment.shape)),
        width_(padded_dim(segment.shape)),
        unit_(1.44269504F / __builtin_sqrtf(static_cast<float>(segment.shape.head_dim))),
        level_unit_(unit_ / static_cast<float>(integer_segment::transform_width(segment.shape))),
        lookahead_(segment.next, 0, segment.next == nullptr ? 0 : parts_.end, turns(queries),
                   segment.fetching),
        fetcher_{lookahead_, are_few(queries) ? &lookahead_ : nullptr} {}

  /// By the queries' coarse levels, or by their fine ones. `scores` has a row for each.
  template <size_t kQueries>
  HWY_NOINLINE HWY_FLATTEN void score(const Query* queries, const SoftmaxRow* rows, bool is_fine,
                                      float* scores) {
    constexpr size_t kVectors = slab_vectors(kQueries);
    const Floats d;
    Factors factors[kQueries];
    float scales[kQueries];
    unroll<kQueries>([&]<size_t kQuery>() LACUNA_INLINE_LAMBDA {
      factors[kQuery] = {
          reinterpret_cast<const uint8_t*>(queries[kQuery].levels) + (is_fine ? width_ : 0),
          -integer_segment::kKeyOffset * queries[kQuery].level_sums[is_fine ? 1 : 0]};
      scales[kQuery] = queries[kQuery].scale * level_unit_;
    });
    const uint8_t* const keys = segment_.bytes;
    const uint8_t* const key_scales = keys + parts_.key_scales;
    const Range chunks{0, width_ / kChunkFactors};
    const Range lanes = rounded_out(seen_by_any(rows, kQueries), kVectors * kLanes);
    for (size_t lane = lanes.first; lane < lanes.end; lane += kVectors * kLanes) {
      sum_slab<KeyLevels, kQueries, kVectors>(
          keys, lane, chunks, factors, fetcher_,
          [&](size_t query, size_t at, FloatVector sums) LACUNA_INLINE_LAMBDA {
            const FloatVector of_key = hn::Mul(sums, widen<Dtype::fp32>(d, key_scales, at));
            hn::Store(hn::Mul(of_key, hn::Set(d, scales[query])), d,
                      scores + query * kSegmentPositions + at);
          });
    }
  }

  /// Scores the queries of one tile.
  void score_tile(const Query* queries, const SoftmaxRow* rows, size_t count) {
    const auto is_near = [&](size_t i) {
      return integer_segment::takes_fine_levels(segment_.first, queries[i].end);
    };
    bool has_near = false;
    for (size_t i = 0; i < count; ++i) has_near |= is_near(i);
    alignas(kCacheLine) float fine[kTileQueries][kSegmentPositions];
    with_constant<kTileQueries>(count, [&]<size_t kQueries>() {
      score<kQueries>(queries, rows, false, rows[0].scores);
      if (has_near) score<kQueries>(queries, rows, true, fine[0]);
    });
    const Floats d;
    const FloatVector step = hn::Set(d, 1 / integer_segment::kFineSteps);
    for (size_t i = 0; has_near && i < count; ++i) {
      const Range lanes = rounded_out(rows[i].seen, kLanes);
      for (size_t at = lanes.first; is_near(i) && at < lanes.end; at += kLanes) {
        float* scores = rows[i].scores + at;
        hn::Store(hn::MulAdd(hn::Load(d, fine[i] + at), step, hn::Load(d, scores)), d, scores);
      }
    }
  }

  HWY_NOINLINE HWY_FLATTEN void add_outliers(const Query* queries, const SoftmaxRow* rows,
                                             size_t count) const {
    const Floats d;
    const KeyBasis& basis = segment_.shape.basis;
    for (size_t i = 0; i < count; ++i) {
      rows[i].for_each_group<true>([&](size_t first) LACUNA_INLINE_LAMBDA {
        FloatQuad sums;
        unroll<4>([&]<size_t kIndex>() { sums[kIndex] = hn::Zero(d); });
        for (size_t row = 0; row < basis.outlier_count; ++row) {
          const FloatVector factor = hn::Set(d, queries[i].vector[basis.outliers[row]]);
          unroll<4>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
            const FloatVector key =
                widen<Dtype::fp16>(d, segment_.bytes + parts_.outliers,
                                   row * kSegmentPositions + first + kIndex * kLanes);
            sums[kIndex] = hn::MulAdd(factor, key, sums[kIndex]);
          });
        }
        unroll<4>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
          float* scores = rows[i].scores + first + kIndex * kLanes;
          hn::Store(hn::MulAdd(sums[kIndex], hn::Set(d, unit_), hn::Load(d, scores)), d, scores);
        });
      });
    }
  }

  /// Lists the queries that go on to the values, and returns the list's new end. Each takes a row
  /// of `levels`.
  template <bool kIsPartial>
  HWY_NOINLINE HWY_FLATTEN ValueRow* weigh(Query* queries, SoftmaxRow* rows, size_t count,
                                           uint8_t (*levels)[kSegmentPositions], ValueRow* kept) {
    const uint8_t* const value_scales = segment_.bytes + parts_.value_scales;
    for (size_t i = 0; i < count; ++i) rows[i].find_top<kIsPartial>();
    for (size_t i = 0; i < count; ++i) {
      lookahead_.advance();
      rows[i].weigh<kIsPartial>(value_scales);
    }
    for (size_t i = 0; i < count; ++i) {
      const SoftmaxRow& row = rows[i];
      const Shares shares = add_weights(queries[i], row.top_score, row.weight_sum);
      const int32_t level_sum = row.round<kIsPartial>(levels[i]);
      *kept = {{levels[i], -integer_segment::kValueOffset * level_sum},
               row.seen,
               queries[i].weighted,
               shares.of_earlier,
               row.level_scale() * shares.of_segment};
      kept += shares.of_segment != 0 ? 1 : 0;
    }
    return kept;
  }

  template <size_t kQueries>
  HWY_NOINLINE HWY_FLATTEN void add_values(const ValueRow* rows) {
    constexpr size_t kVectors = slab_vectors(kQueries);
    const Floats d;
    Factors factors[kQueries];
    unroll<kQueries>([&]<size_t kQuery>() { factors[kQuery] = rows[kQuery].factors; });
    const Range seen = rounded_out(seen_by_any(rows, kQueries), kPackedPositions);
    const Range chunks{seen.first / kChunkFactors, seen.end / kChunkFactors};
    const uint8_t* const values = segment_.bytes + parts_.values;
    const auto add = [&](size_t query, size_t at, FloatVector sums) LACUNA_INLINE_LAMBDA {
      const ValueRow& row = rows[query];
      hn::StoreU(hn::MulAdd(hn::LoadU(d, row.weighted + at), hn::Set(d, row.earlier_share),
                            hn::Mul(sums, hn::Set(d, row.scale))),
                 d, row.weighted + at);
    };
    size_t lane = 0;
    for (; lane + kVectors * kLanes <= width_; lane += kVectors * kLanes) {
      sum_slab<ValueLevels, kQueries, kVectors>(values, lane, chunks, factors, fetcher_, add);
    }
    if constexpr (kVectors * kLanes == 64) {
      if (lane != width_)
        sum_slab<ValueLevels, kQueries, 2>(values, lane, chunks, factors, fetcher_, add);
    }
  }

  /// Skipped values leave it unfinished.
  void finish_lookahead() { lookahead_.finish(); }

 private:
  /// How often the lookahead advances.
  [[nodiscard]] size_t turns(size_t queries) const {
    const size_t slab_lanes = slab_vectors(queries) * kLanes;
    const size_t of_tile = are_few(queries)
                               ? 2 * width_ * kSegmentPositions / (kChunkFactors * slab_lanes)
                               : (width_ + kSegmentPositions) / slab_lanes;
    return queries + divide_up(queries, kTileQueries) * of_tile;
  }

  const Segment& segment_;
  integer_segment::Parts parts_;
  size_t width_;
  float unit_;        ///< From a product to a score.
  float level_unit_;  ///< The same after the transform.
  Lookahead lookahead_;
  Fetcher fetcher_;
};

void attend_in_integers(const Segment& segment, Query* queries, size_t count) {
  SegmentReader reader(segment, count);
  alignas(kCacheLine) float scores[kSoftmaxRows][kSegmentPositions];
  alignas(kCacheLine) uint8_t levels[kQueriesAtOnce][kSegmentPositions];
  ValueRow value_rows[kQueriesAtOnce];
  ValueRow* kept = value_rows;
  for (size_t first = 0; first < count; first += kSoftmaxRows) {
    Query* const own = queries + first;
    const size_t size = smaller(kSoftmaxRows, count - first);
    SoftmaxRow rows[kSoftmaxRows];
    bool is_partial = false;
    for (size_t i = 0; i < size; ++i) {
      rows[i].scores = scores[i];
      rows[i].seen = seen_in(segment, own[i]);
      is_partial |= rows[i].is_partial();
    }
    for (size_t i = 0; i < size; i += kTileQueries) {
      reader.score_tile(own + i, rows + i, smaller(kTileQueries, size - i));
    }
    if (segment.shape.basis.outlier_count != 0) reader.add_outliers(own, rows, size);
    kept = is_partial ? reader.weigh<true>(own, rows, size, levels + first, kept)
                      : reader.weigh<false>(own, rows, size, levels + first, kept);
  }
  const auto kept_count = static_cast<size_t>(kept - value_rows);
  for (size_t i = 0; i < kept_count; i += kTileQueries) {
    with_constant<kTileQueries>(smaller(kTileQueries, kept_count - i), [&]<size_t kQueries>() {
      reader.add_values<kQueries>(value_rows + i);
    });
  }
  reader.finish_lookahead();
}

HWY_FLATTEN void merge_in_integers(const SegmentShape& shape, const Query* parts, Query* totals,
                                   size_t count) {
  const Floats d;
  for (size_t i = 0; i < count; ++i) {
    const Shares shares = add_weights(totals[i], parts[i].top_score, parts[i].weight_sum);
    if (shares.of_segment == 0) continue;
    float* sums = totals[i].weighted;
    for (size_t at = 0; at < padded_dim(shape); at += kLanes) {
      const FloatVector added =
          hn::Mul(hn::LoadU(d, parts[i].weighted + at), hn::Set(d, shares.of_segment));
      hn::StoreU(hn::MulAdd(hn::LoadU(d, sums + at), hn::Set(d, shares.of_earlier), added), d,
                 sums + at);
    }
  }
}

}  // namespace

const AttentionKernels kIntegerAttention{.store = store_integers,
                                         .prepare = round_query,
                                         .attend = attend_in_integers,
                                         .merge = merge_in_integers,
                                         .finish = unrotate_result};

}  // namespace lacuna::LACUNA_TIER
