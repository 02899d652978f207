#include "engine/layers/flash_attention.h"

#include <algorithm>
#include <functional>

namespace lacuna {
namespace {

size_t heads_in_group(const HeadsShape& shape) { return shape.heads / shape.kv_heads; }

/// A long run is faster, but makes fewer tasks.
constexpr size_t kCellsOfLongRun = 2;

/// The tokens that meet a segment together.
size_t short_run_tokens(const HeadsShape& shape) {
  return std::max<size_t>(kQueriesAtOnce / kCellsOfLongRun / heads_in_group(shape), 1);
}

/// Where a head of a group is in the queries, and in the output.
size_t head_offset(const HeadsShape& shape, size_t row, size_t kv_head, size_t head) {
  return (row * shape.heads + kv_head * heads_in_group(shape) + head) * shape.head_dim;
}

}  // namespace

FlashAttention::FlashAttention(std::span<const HeadsShape> shapes, BatchLimits limits,
                               Backend& backend, Arena& arena)
    : backend_(backend), runs_(arena.take<Run>(limits.rows)) {
  const auto most = [shapes](auto size) {
    size_t largest = 0;
    for (const HeadsShape& shape : shapes) largest = std::max<size_t>(largest, size(shape));
    return largest;
  };
  const size_t cells_of_threads = kCellsOfLongRun * backend.pool.size();
  // Or one for each segment that one run can see.
  cells_ = most([&](const HeadsShape& attention) {
    const size_t seen = limits.context - first_seen(attention.window, limits.context - 1);
    return std::max(cells_of_threads, attention.kv_heads * (seen / kSegmentPositions + 2));
  });
  cell_queries_ = most([](const HeadsShape& attention) {
    return short_run_tokens(attention) * heads_in_group(attention);
  });
  weighted_width_ = padded_dim({{}, most(std::mem_fn(&HeadsShape::head_dim))});
  queries_ = arena.take<Query>(uint64_t{cells_} * cell_queries_);
  cell_sizes_ = arena.take<size_t>(cells_);
  weighted_ = arena.take<float>(uint64_t{cells_} * cell_queries_ * weighted_width_);
  totals_ = arena.take<Query>(cells_of_threads * cell_queries_);
}

void FlashAttention::run(const Request& request) {
  const std::span<const Run> runs = find_runs(request);
  const size_t parts = runs.back().first_part + runs.back().end_segment - runs.back().first_segment;
  if (are_few(request, runs.size()) && parts > runs.size() &&
      parts * request.shape.kv_heads <= cells_) {
    split_by_segments(request, runs, parts);
  } else {
    split_by_groups(request, runs);
  }
}

bool FlashAttention::are_few(const Request& request, size_t runs) const {
  return runs * request.shape.kv_heads < 4 * backend_.pool.size();
}

/// Few runs are always short, so each fits a cell when they are split by segments.
std::span<const FlashAttention::Run> FlashAttention::find_runs(const Request& request) {
  const std::span<const Row> rows = request.rows;
  const size_t short_run = short_run_tokens(request.shape);
  const size_t long_run = kCellsOfLongRun * short_run;
  const size_t longest = are_few(request, divide_up(rows.size(), long_run)) ? short_run : long_run;
  size_t count = 0;
  for (size_t first = 0, parts = 0; first < rows.size(); ++count) {
    size_t end = first + 1;
    while (end < std::min(first + longest, rows.size()) && rows[end].cache == rows[first].cache &&
           rows[end].position == rows[end - 1].position + 1) {
      ++end;
    }
    const size_t first_segment =
        first_seen(request.shape.window, rows[first].position) / kSegmentPositions;
    const size_t end_segment = rows[end - 1].position / kSegmentPositions + 1;
    runs_[count] = {first, end, first_segment, end_segment, parts};
    parts += end_segment - first_segment;
    first = end;
  }
  return {runs_, count};
}

void FlashAttention::split_by_groups(const Request& request, std::span<const Run> runs) {
  const size_t groups = request.shape.kv_heads * runs.size();
  backend_.pool.for_ranges(groups, 1, [&](size_t begin, size_t end, size_t thread) {
    for (size_t task = begin; task < end; ++task) {
      // Late tokens cost the most, so they go first.
      const Group group{runs[runs.size() - 1 - task % runs.size()], task / runs.size()};
      sum_up(request, group, thread, [&](size_t segment) {
        // After its last segment, a thread is likely to go on with the next head.
        const bool is_last = segment + 1 == group.run.end_segment;
        const SegmentId next{group.kv_head + (is_last && runs.size() == 1 ? 1 : 0),
                             is_last ? group.run.first_segment : segment + 1};
        return attend(request, group, segment, next, kCellsOfLongRun * thread);
      });
    }
  });
}

void FlashAttention::split_by_segments(const Request& request, std::span<const Run> runs,
                                       size_t parts) {
  const size_t kv_heads = request.shape.kv_heads;
  backend_.pool.for_each(parts * kv_heads, [&](size_t cell) {
    const size_t part = cell / kv_heads;
    const Run& run = std::ranges::upper_bound(runs, part, {}, &Run::first_part)[-1];
    const size_t segment = run.first_segment + part - run.first_part;
    const size_t next_head = (cell + 1) % kv_heads;
    const SegmentId next{next_head, next_head == 0 ? segment + 1 : segment};
    cell_sizes_[cell] = attend(request, {run, cell % kv_heads}, segment, next, cell).size();
  });
  const size_t groups = kv_heads * runs.size();
  const size_t grain = parts * request.rows.size() > 4 ? 1 : groups;
  backend_.pool.for_ranges(groups, grain, [&](size_t begin, size_t end, size_t thread) {
    for (size_t task = begin; task < end; ++task) {
      const Group group{runs[task / kv_heads], task % kv_heads};
      sum_up(request, group, thread, [&](size_t segment) {
        const size_t part = group.run.first_part + segment - group.run.first_segment;
        const size_t cell = part * kv_heads + group.kv_head;
        return std::span(queries_ + cell * cell_queries_, cell_sizes_[cell]);
      });
    }
  });
}

std::span<Query> FlashAttention::attend(const Request& request, Group group, size_t segment,
                                        SegmentId next, size_t cell) {
  const HeadsShape& shape = request.shape;
  const size_t base = segment * kSegmentPositions;
  Query* queries = queries_ + cell * cell_queries_;
  float* weighted = weighted_ + cell * cell_queries_ * weighted_width_;
  size_t count = 0;
  for (size_t row = group.run.first_row; row < group.run.end_row; ++row) {
    const size_t position = request.rows[row].position;
    const size_t first = std::max(first_seen(shape.window, position), base);
    const size_t end = std::min(position + 1, base + kSegmentPositions);
    if (first >= end) continue;
    for (size_t head = 0; head < heads_in_group(shape); ++head, ++count) {
      queries[count] = {.vector = request.queries + head_offset(shape, row, group.kv_head, head),
                        .first = first - base,
                        .end = end - base,
                        .weighted = weighted + count * weighted_width_,
                        .top_score = 0,
                        .weight_sum = 0};
    }
  }
  const LayerCache cache = request.rows[group.run.first_row].cache->layer(request.cache_layer);
  const bool has_next = next.kv_head < shape.kv_heads && next.segment < group.run.end_segment;
  backend_.kernels.attend({.shape = cache.shape_of(group.kv_head),
                           .bytes = cache.segment(group.kv_head, segment),
                           .next = has_next ? cache.segment(next.kv_head, next.segment) : nullptr,
                           .fetching = backend_.fetching},
                          queries, count);
  return {queries, count};
}

template <class Part>
void FlashAttention::sum_up(const Request& request, Group group, size_t thread, const Part& part) {
  const HeadsShape& shape = request.shape;
  // A total is summed right in the output.
  Query* const totals = totals_ + kCellsOfLongRun * thread * cell_queries_;
  size_t count = 0;
  for (size_t row = group.run.first_row; row < group.run.end_row; ++row) {
    for (size_t head = 0; head < heads_in_group(shape); ++head, ++count) {
      const size_t offset = head_offset(shape, row, group.kv_head, head);
      totals[count] = {};
      totals[count].vector = request.queries + offset;
      totals[count].weighted = request.output + offset;
    }
  }
  for (size_t segment = group.run.first_segment; segment < group.run.end_segment; ++segment) {
    const std::span<const Query> results = part(segment);
    // The first tokens may not see this segment yet, and the last no longer.
    Query* first = std::ranges::find(totals, totals + count, results[0].vector, &Query::vector);
    backend_.kernels.merge(results.data(), first, results.size(), shape.head_dim);
  }
  for (const Query& total : std::span(totals, count)) {
    const float scale = 1 / total.weight_sum;
    for (size_t i = 0; i < shape.head_dim; ++i) total.weighted[i] *= scale;
  }
}

}  // namespace lacuna
