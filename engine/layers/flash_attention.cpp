#include "engine/layers/flash_attention.h"

#include <algorithm>
#include <utility>

namespace lacuna {
namespace {

/// With fewer groups than this for each thread, some threads would be idle for too long.
constexpr size_t kGroupsOfThread = 4;

size_t heads_in_group(const HeadsShape& shape) { return shape.heads / shape.kv_heads; }

/// The tokens that meet a segment together.
size_t run_tokens(const HeadsShape& shape) {
  return std::max<size_t>(kQueriesAtOnce / heads_in_group(shape), 1);
}

template <class Size>
size_t largest(std::span<const HeadsShape> shapes, const Size& size) {
  size_t most = 1;
  for (const HeadsShape& shape : shapes) most = std::max(most, size(shape));
  return most;
}

}  // namespace

class FlashAttention::Group {
 public:
  Group(const FlashAttention& owner, const Request& request, const Run& run, size_t kv_head,
        size_t cell)
      : owner_(owner),
        request_(request),
        run_(run),
        kv_head_(kv_head),
        cache_(request.rows[run.first_row].cache->layer(request.cache_layer)),
        shape_(cache_.shape_of(kv_head)),
        kernels_(attention_of(owner.backend_.kernels, shape_.type)),
        first_query_(cell * owner.cell_queries_),
        queries_(owner.queries_ + first_query_,
                 (run.end_row - run.first_row) * heads_in_group(request.shape)) {}

  void begin() const {
    const HeadsShape& shape = request_.shape;
    const size_t width = padded_dim(shape_);
    float* weighted = owner_.weighted_ + first_query_ * owner_.width_;
    int8_t* levels = owner_.levels_ + 2 * first_query_ * owner_.width_;
    std::fill_n(weighted, queries_.size() * width, 0.0F);
    Query* query = queries_.data();
    for (size_t row = run_.first_row; row < run_.end_row; ++row) {
      const size_t position = request_.rows[row].position;
      const size_t first_head = row * shape.heads + kv_head_ * heads_in_group(shape);
      prefetch_later_row(request_.queries, row);
      for (size_t head = first_head; head < first_head + heads_in_group(shape); ++head, ++query) {
        *query = {.vector = request_.queries + head * shape.head_dim,
                  .first = first_seen(shape.window, position),
                  .end = position + 1,
                  .weighted = std::exchange(weighted, weighted + width),
                  .weight_sum = 0,
                  .top_score = 0,
                  .levels = std::exchange(levels, levels + 2 * width),
                  .scale = 0,
                  .level_sums = {}};
        if (kernels_.prepare != nullptr) kernels_.prepare(shape_, *query);
      }
    }
  }

  /// The first tokens may not see a segment yet, and the last no longer.
  [[nodiscard]] std::span<Query> seeing(size_t segment) const {
    const size_t first = segment * kSegmentPositions;
    if (queries_.front().end > first && queries_.back().first <= first) return queries_;
    return {std::ranges::upper_bound(queries_, first, {}, &Query::end),
            std::ranges::lower_bound(queries_, first + kSegmentPositions, {}, &Query::first)};
  }

  /// After its last segment, a thread is likely to go on with the head `next_head`.
  void attend(size_t segment, std::span<Query> queries, size_t next_head, size_t thread) const {
    const uint8_t* next = nullptr;
    if (segment + 1 < run_.end_segment) {
      next = cache_.segment(kv_head_, segment + 1);
    } else if (next_head < request_.shape.kv_heads) {
      next = cache_.segment(next_head, run_.first_segment);
    }
    const Segment read{.shape = shape_,
                       .bytes = cache_.segment(kv_head_, segment),
                       .first = segment * kSegmentPositions,
                       .scratch = owner_.scratch_ + thread * kQueriesAtOnce * owner_.width_,
                       .next = next,
                       .fetching = owner_.backend_.fetching};
    for (size_t first = 0; first < queries.size(); first += kQueriesAtOnce) {
      kernels_.attend(read, &queries[first], std::min(kQueriesAtOnce, queries.size() - first));
    }
  }

  /// Attends with copies of the queries, from the part `first_part` on.
  void attend_apart(size_t segment, size_t first_part, size_t thread) const {
    const std::span<Query> own = seeing(segment);
    const std::span parts(owner_.parts_ + first_part, own.size());
    const size_t width = padded_dim(shape_);
    float* weighted = owner_.parts_weighted_ + first_part * owner_.width_;
    std::fill_n(weighted, own.size() * width, 0.0F);
    for (size_t i = 0; i < own.size(); ++i) {
      parts[i] = own[i];
      parts[i].weighted = weighted + i * width;
      parts[i].weight_sum = 0;
    }
    attend(segment, parts, kv_head_ + 1, thread);
  }

  void merge(size_t segment, size_t first_part) const {
    const std::span<Query> own = seeing(segment);
    kernels_.merge(shape_, owner_.parts_ + first_part, own.data(), own.size());
  }

  void finish() const {
    const size_t heads = heads_in_group(request_.shape);
    for (size_t row = run_.first_row; row < run_.end_row; ++row) {
      prefetch_later_row(request_.output, row);
      for (const Query& query : queries_.subspan((row - run_.first_row) * heads, heads)) {
        kernels_.finish(shape_, query, request_.output + (query.vector - request_.queries));
      }
    }
  }

 private:
  /// The group's heads lie far apart from row to row, and often in another core's cache.
  [[gnu::always_inline]] void prefetch_later_row(const float* heads, size_t row) const {
    constexpr size_t kRowsAhead = 2;
    if (row + kRowsAhead >= run_.end_row) return;
    const size_t size = heads_in_group(request_.shape) * shape_.head_dim;
    prefetch(heads + ((row + kRowsAhead) * request_.shape.kv_heads + kv_head_) * size, size);
  }

  const FlashAttention& owner_;
  const Request& request_;
  const Run& run_;
  size_t kv_head_;
  LayerCache cache_;
  SegmentShape shape_;
  const AttentionKernels& kernels_;
  size_t first_query_;
  std::span<Query> queries_;
};

FlashAttention::FlashAttention(std::span<const HeadsShape> shapes, BatchLimits limits,
                               Backend& backend, Arena& arena)
    : backend_(backend),
      runs_(arena.take<Run>(limits.rows)),
      width_(largest(shapes,
                     [](const HeadsShape& one) {
                       return padded_dim({KvType::int8, one.head_dim});
                     })),
      cells_(kGroupsOfThread * backend.pool.size()),
      cell_queries_(largest(
          shapes, [](const HeadsShape& one) { return run_tokens(one) * heads_in_group(one); })),
      queries_(arena.take<Query>(uint64_t{cells_} * cell_queries_)),
      weighted_(arena.take<float>(uint64_t{cells_} * cell_queries_ * width_)),
      levels_(arena.take<int8_t>(2 * uint64_t{cells_} * cell_queries_ * width_)),
      part_count_(2 * cells_ * cell_queries_),
      parts_(arena.take<Query>(part_count_)),
      parts_weighted_(arena.take<float>(uint64_t{part_count_} * width_)),
      scratch_(arena.take<float>(uint64_t{backend.pool.size()} * kQueriesAtOnce * width_)) {}

void FlashAttention::run(const Request& request) {
  const std::span<const Run> runs = find_runs(request);
  const size_t groups = runs.size() * request.shape.kv_heads;
  const bool are_even = runs.size() == 1 && groups % backend_.pool.size() == 0;
  const auto is_short = [](const Run& run) { return run.end_segment - run.first_segment == 1; };
  if (groups >= cells_ || are_even || std::ranges::all_of(runs, is_short)) {
    split_by_groups(request, runs);
  } else {
    split_by_segments(request, runs);
  }
}

std::span<const FlashAttention::Run> FlashAttention::find_runs(const Request& request) {
  const std::span<const Row> rows = request.rows;
  size_t count = 0;
  for (size_t first = 0; first < rows.size(); ++count) {
    const size_t limit = std::min(first + run_tokens(request.shape), rows.size());
    size_t end = first + 1;
    while (end < limit && rows[end].cache == rows[first].cache &&
           rows[end].position == rows[end - 1].position + 1) {
      ++end;
    }
    runs_[count] = {first, end,
                    first_seen(request.shape.window, rows[first].position) / kSegmentPositions,
                    rows[end - 1].position / kSegmentPositions + 1};
    first = end;
  }
  return {runs_, count};
}

void FlashAttention::split_by_groups(const Request& request, std::span<const Run> runs) {
  const size_t groups = request.shape.kv_heads * runs.size();
  backend_.pool.for_ranges(groups, 1, [&](size_t begin, size_t end, size_t thread) {
    for (size_t task = begin; task < end; ++task) {
      // Late tokens cost the most, so they go first.
      const Run& run = runs[runs.size() - 1 - task % runs.size()];
      const size_t kv_head = task / runs.size();
      const Group group(*this, request, run, kv_head, thread);
      group.begin();
      for (size_t segment = run.first_segment; segment < run.end_segment; ++segment) {
        group.attend(segment, group.seeing(segment), (task + 1) / runs.size(), thread);
      }
      group.finish();
    }
  });
}

/// Flash-Decoding (Dao et al., 2023), in rounds of as many segments as there are parts for.
void FlashAttention::split_by_segments(const Request& request, std::span<const Run> runs) {
  ThreadPool& pool = backend_.pool;
  const size_t groups = request.shape.kv_heads * runs.size();
  size_t most_segments = 0;
  size_t most_queries = 0;
  for (const Run& run : runs) {
    most_segments = std::max(most_segments, run.end_segment - run.first_segment);
    most_queries =
        std::max(most_queries, (run.end_row - run.first_row) * heads_in_group(request.shape));
  }
  const auto run_of = [&](size_t index) -> const Run& { return runs[index % runs.size()]; };
  const auto group_of = [&](size_t index) {
    return Group(*this, request, run_of(index), index / runs.size(), index);
  };
  // A job of the pool costs more than a little work does.
  const auto for_each_group = [&](size_t work, const auto& body) {
    pool.for_ranges(groups, work > 16 ? 1 : groups, [&](size_t begin, size_t end, size_t) {
      for (size_t index = begin; index < end; ++index) body(index);
    });
  };

  for_each_group(most_queries, [&](size_t index) { group_of(index).begin(); });
  for (size_t done = 0; done < most_segments;) {
    const size_t round = std::min(most_segments - done, part_count_ / (groups * most_queries));
    pool.for_ranges(groups * round, 1, [&](size_t begin, size_t end, size_t thread) {
      for (size_t task = begin; task < end; ++task) {
        const size_t segment = run_of(task / round).first_segment + done + task % round;
        if (segment >= run_of(task / round).end_segment) continue;
        group_of(task / round).attend_apart(segment, task * most_queries, thread);
      }
    });
    for_each_group(round * most_queries, [&](size_t index) {
      const Group group = group_of(index);
      const Run& run = run_of(index);
      for (size_t i = 0; i < round && run.first_segment + done + i < run.end_segment; ++i) {
        group.merge(run.first_segment + done + i, (index * round + i) * most_queries);
      }
      if (done + round == most_segments) group.finish();
    });
    done += round;
  }
}

}  // namespace lacuna
