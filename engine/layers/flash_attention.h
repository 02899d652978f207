#pragma once

#include "engine/layers/batch.h"
#include "engine/runtime/backend.h"

namespace lacuna {

struct HeadsShape {
  size_t heads;
  size_t kv_heads;
  size_t head_dim;
  size_t window;
};

/// softmax(Q K^T / sqrt(head_dim)) V with a causal mask and grouped queries, each row over its own
/// sequence's cache (Dao et al., 2022).
///
/// Each segment of a cache gives a partial result, and those are merged from the first to the
/// last. So the bits do not depend on how the work was divided, or on the other rows.
class FlashAttention {
 public:
  struct Request {
    const HeadsShape& shape;
    size_t cache_layer;
    std::span<const Row> rows;
    const float* queries;  ///< [rows][heads][head_dim]
    float* output;         ///< The same shape.
  };

  FlashAttention(std::span<const HeadsShape> shapes, BatchLimits limits, Backend& backend,
                 Arena& arena);

  void run(const Request& request);

 private:
  /// A few consecutive tokens of one sequence, and the segments that they see.
  struct Run {
    size_t first_row;
    size_t end_row;
    size_t first_segment;
    size_t end_segment;
    size_t first_part;  ///< The segments of all the runs before it.
  };
  /// The query heads that share a KV head, for one run.
  struct Group {
    const Run& run;
    size_t kv_head;
  };
  /// Of a segment in a sequence's cache.
  struct SegmentId {
    size_t kv_head;
    size_t segment;
  };

  /// Whether so many runs would leave threads idle.
  [[nodiscard]] bool are_few(const Request& request, size_t runs) const;
  std::span<const Run> find_runs(const Request& request);
  void split_by_groups(const Request& request, std::span<const Run> runs);
  void split_by_segments(const Request& request, std::span<const Run> runs, size_t parts);
  /// `next` is fetched meanwhile, if it exists.
  std::span<Query> attend(const Request& request, Group group, size_t segment, SegmentId next,
                          size_t cell);
  /// Writes a group's output, from the partial results that `part(segment)` gives.
  template <class Part>
  void sum_up(const Request& request, Group group, size_t thread, const Part& part);

  Backend& backend_;
  Run* runs_;
  // A cell has room for one group's results on one segment, if its run is short.
  size_t cells_;
  size_t cell_queries_;
  size_t weighted_width_;
  Query* queries_;
  size_t* cell_sizes_;
  float* weighted_;
  Query* totals_;  ///< A long run's cells for each thread.
};

}  // namespace lacuna
