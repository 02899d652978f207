#pragma once

#include "engine/model/kv_cache.h"
#include "engine/runtime/arena.h"
#include "engine/runtime/multiplier.h"

namespace lacuna {

/// Causal grouped-query attention over the cache.
///
/// Each segment of the cache gives a partial result, and those are merged from the first to the
/// last. So the bits do not depend on how the work was divided.
class Attention {
 public:
  struct Request {
    LayerCache cache;
    size_t window;
    size_t first_position;
    size_t tokens;
    const float* queries;  ///< [tokens][heads][head_dim]
    float* output;         ///< The same shape.
  };

  Attention(const ModelConfig& config, Processor processor, size_t context);
  static uint64_t memory_needed(const ModelConfig& config, size_t threads, size_t context);

  void run(const Request& request);

 private:
  /// The heads that share a KV head, for a few tokens.
  struct Group {
    size_t kv_head;
    size_t first_token;
    size_t end_token;
  };

  [[nodiscard]] static std::pair<size_t, size_t> segments_seen(const Request& request, Group group);
  std::span<Query> attend(const Request& request, Group group, size_t segment, size_t slot);
  void merge(std::span<const Query> parts, Query* totals) const;
  void start(const Request& request, Group group, Query* totals) const;
  void finish(Group group, const Query* totals) const;
  void split_by_tokens(const Request& request);
  void split_by_segments(const Request& request);

  Processor processor_;
  size_t kv_heads_;
  size_t group_heads_;
  size_t head_dim_;
  size_t slot_queries_;
  // A slot has room for one group's results on one segment.
  std::vector<Query> queries_;
  std::vector<size_t> slot_sizes_;
  Buffer weighted_;
  std::vector<Query> totals_;  ///< A slot for each thread.
};

}  // namespace lacuna
