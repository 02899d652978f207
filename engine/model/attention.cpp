#include "engine/model/attention.h"

#include <algorithm>
#include <cmath>

namespace lacuna {
namespace {

/// The tokens that meet a segment together, while it is in the first-level cache.
constexpr size_t kGroupTokens = 8;

/// A slot for each thread, or for each segment of each KV head.
size_t slot_count(const ModelConfig& config, size_t threads, size_t context) {
  return std::max(threads, config.kv_heads * divide_up(context, kSegmentPositions));
}

size_t weighted_width(const ModelConfig& config) {
  return padded_dim({CacheType::fp16, config.head_dim});
}

size_t first_seen(size_t position, size_t window) {
  return window == 0 || position < window ? 0 : position + 1 - window;
}

}  // namespace

Attention::Attention(const ModelConfig& config, Processor processor, size_t context)
    : processor_(processor),
      kv_heads_(config.kv_heads),
      group_heads_(config.heads / config.kv_heads),
      head_dim_(config.head_dim),
      slot_queries_(kGroupTokens * group_heads_),
      queries_(slot_count(config, processor.pool.size(), context) * slot_queries_),
      slot_sizes_(queries_.size() / slot_queries_),
      weighted_(queries_.size(), weighted_width(config)),
      totals_(processor.pool.size() * slot_queries_) {}

uint64_t Attention::memory_needed(const ModelConfig& config, size_t threads, size_t context) {
  return uint64_t{slot_count(config, threads, context)} * kGroupTokens *
         (config.heads / config.kv_heads) *
         (weighted_width(config) * sizeof(float) + sizeof(Query));
}

void Attention::run(const Request& request) {
  if (request.tokens > kGroupTokens) {
    split_by_tokens(request);
  } else {
    split_by_segments(request);
  }
}

void Attention::split_by_tokens(const Request& request) {
  const size_t runs = divide_up(request.tokens, kGroupTokens);
  processor_.pool.for_ranges(kv_heads_ * runs, 1, [&](size_t begin, size_t end, size_t thread) {
    Query* totals = &totals_[thread * slot_queries_];
    for (size_t task = begin; task < end; ++task) {
      // Late tokens cost the most, so they go first.
      const size_t first = (runs - 1 - task % runs) * kGroupTokens;
      const Group group{task / runs, first, std::min(first + kGroupTokens, request.tokens)};
      start(request, group, totals);
      const auto [first_segment, end_segment] = segments_seen(request, group);
      for (size_t segment = first_segment; segment < end_segment; ++segment) {
        merge(attend(request, group, segment, thread), totals);
      }
      finish(group, totals);
    }
  });
}

/// A few tokens have too few groups for the threads.
void Attention::split_by_segments(const Request& request) {
  const std::pair<size_t, size_t> seen = segments_seen(request, {0, 0, request.tokens});
  const size_t segments = seen.second - seen.first;
  processor_.pool.for_each(segments * kv_heads_, [&](size_t slot) {
    const Group group{slot % kv_heads_, 0, request.tokens};
    slot_sizes_[slot] = attend(request, group, seen.first + slot / kv_heads_, slot).size();
  });
  const size_t grain = segments * request.tokens > 4 ? 1 : kv_heads_;
  processor_.pool.for_ranges(kv_heads_, grain, [&](size_t begin, size_t end, size_t thread) {
    Query* totals = &totals_[thread * slot_queries_];
    for (size_t kv_head = begin; kv_head < end; ++kv_head) {
      const Group group{kv_head, 0, request.tokens};
      start(request, group, totals);
      for (size_t slot = kv_head; slot < segments * kv_heads_; slot += kv_heads_) {
        merge({&queries_[slot * slot_queries_], slot_sizes_[slot]}, totals);
      }
      finish(group, totals);
    }
  });
}

std::pair<size_t, size_t> Attention::segments_seen(const Request& request, Group group) {
  return {
      first_seen(request.first_position + group.first_token, request.window) / kSegmentPositions,
      divide_up(request.first_position + group.end_token, kSegmentPositions)};
}

std::span<Query> Attention::attend(const Request& request, Group group, size_t segment,
                                   size_t slot) {
  const size_t base = segment * kSegmentPositions;
  const size_t first_query = slot * slot_queries_;
  size_t count = 0;
  for (size_t token = group.first_token; token < group.end_token; ++token) {
    const size_t position = request.first_position + token;
    const size_t first = std::max(first_seen(position, request.window), base);
    const size_t end = std::min(position + 1, base + kSegmentPositions);
    if (first >= end) continue;
    for (size_t head = 0; head < group_heads_; ++head, ++count) {
      const size_t index = (token * kv_heads_ + group.kv_head) * group_heads_ + head;
      queries_[first_query + count] = {.vector = request.queries + index * head_dim_,
                                       .first = first - base,
                                       .end = end - base,
                                       .weighted = weighted_.row(first_query + count),
                                       .top_score = 0,
                                       .weight_sum = 0};
    }
  }
  processor_.kernels.attend(request.cache.shape, request.cache.segment(group.kv_head, segment),
                            &queries_[first_query], count);
  return {&queries_[first_query], count};
}

/// A total is summed in its place in the output.
void Attention::start(const Request& request, Group group, Query* totals) const {
  for (size_t token = group.first_token; token < group.end_token; ++token) {
    for (size_t head = 0; head < group_heads_; ++head, ++totals) {
      const size_t offset = ((token * kv_heads_ + group.kv_head) * group_heads_ + head) * head_dim_;
      *totals = {};
      totals->vector = request.queries + offset;
      totals->weighted = request.output + offset;
    }
  }
}

void Attention::merge(std::span<const Query> parts, Query* totals) const {
  for (const Query& part : parts) {
    while (totals->vector != part.vector) ++totals;  // Some tokens do not see this segment.
    Query& total = *totals;
    if (total.weight_sum == 0) {
      std::copy_n(part.weighted, head_dim_, total.weighted);
      total.top_score = part.top_score;
      total.weight_sum = part.weight_sum;
      continue;
    }
    // Far smaller factors would make subnormal numbers, which are slow.
    const float fading = std::exp(std::max(-std::abs(total.top_score - part.top_score), -60.0F));
    const float old_share = part.top_score > total.top_score ? fading : 1;
    const float new_share = part.top_score > total.top_score ? 1 : fading;
    for (size_t i = 0; i < head_dim_; ++i) {
      total.weighted[i] = total.weighted[i] * old_share + part.weighted[i] * new_share;
    }
    total.weight_sum = total.weight_sum * old_share + part.weight_sum * new_share;
    total.top_score = std::max(total.top_score, part.top_score);
  }
}

void Attention::finish(Group group, const Query* totals) const {
  const size_t count = (group.end_token - group.first_token) * group_heads_;
  for (const Query& total : std::span(totals, count)) {
    const float scale = 1 / total.weight_sum;
    for (size_t i = 0; i < head_dim_; ++i) total.weighted[i] *= scale;
  }
}

}  // namespace lacuna
