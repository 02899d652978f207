#pragma once

#include "engine/layers/batch.h"
#include "engine/runtime/arena.h"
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
/// A query takes the segments of its cache from the first to the last. So its bits do not depend on
/// how the work was divided, or on the other rows.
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
  };
  /// The query heads that share a KV head, for one run.
  class Group;

  std::span<const Run> find_runs(const Request& request);
  void split_by_groups(const Request& request, std::span<const Run> runs);
  void split_by_segments(const Request& request, std::span<const Run> runs);

  Backend& backend_;
  Run* runs_;
  size_t width_;  ///< The widest padded head.
  // A *cell* has room for one group's queries. Each thread has one, and so has each group if there
  // are no more groups than cells.
  size_t cells_;
  size_t cell_queries_;
  Query* queries_;
  float* weighted_;
  int8_t* levels_;
  // Where groups are split by segments, each query has a part for each segment of a round.
  size_t part_count_;
  Query* parts_;
  float* parts_weighted_;
  float* scratch_;  ///< For each thread.
};

}  // namespace lacuna
