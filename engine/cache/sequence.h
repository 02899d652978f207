#pragma once

#include <functional>

#include "engine/cache/kv_cache.h"
#include "engine/cache/recurrent_state.h"
#include "engine/runtime/arena.h"
#include "engine/token.h"

namespace lacuna {

/// What a model keeps for each sequence.
struct CacheShape {
  std::vector<KvShape> layers;
  uint64_t state_size = 0;  ///< In floats, of all recurrent layers.
  size_t vocabulary = 0;
};

/// Where one token of a batch stands. The tokens of one sequence come in their order.
struct Row {
  const KvCache* cache;  ///< Of its sequence.
  size_t position;
  float* state;     ///< That of its sequence's recurrent layers. Position 0 clears it.
  float* snapshot;  ///< Unless it is null, this gets the state as the token leaves it.
};

/// All that a model has computed for some tokens. A copy shares the pages.
struct Computed {
  /// The latest restart within `limit` tokens.
  [[nodiscard]] size_t reusable(size_t limit) const;
  /// Keeps only that many.
  void rewind(size_t limit);
  /// The caller has written what a restart from there needs.
  void resume_at(size_t position);
  void for_each_page(const std::function<void(const Page&, uint64_t bytes)>& visit) const;

  KvCache cache;
  RecurrentState state;
  size_t count = 0;
  size_t earliest_restart = 0;  ///< Windows have moved past what an earlier one would need.
  size_t fork = 0;              ///< It is kept as a restart nonetheless. It may lie ahead.
  /// It began as a saved session, which may be of another tier or type, and so have other bits.
  bool is_restored = false;
};

/// One text: its tokens, and what a Runner has computed of them. The others are *pending*.
class Sequence {
 public:
  /// `pool` and `arena` must outlive this.
  Sequence(const CacheShape& shape, CacheLimits limits, PagePool& pool, Arena& arena);

  [[nodiscard]] const CacheLimits& limits() const { return limits_; }
  [[nodiscard]] Tokens tokens() const { return {tokens_, size_}; }
  [[nodiscard]] size_t cached() const { return computed_.count; }
  [[nodiscard]] size_t pending() const { return size_ - cached(); }
  [[nodiscard]] const Computed& computed() const { return computed_; }

  /// The pages that it holds at most, with a full context.
  [[nodiscard]] uint64_t most_bytes() const;
  /// At most what it takes from the pool, until it has cached `count` tokens.
  [[nodiscard]] uint64_t bytes_to_reach(size_t count) const;

  /// Throws unless the tokens are the model's, and fit after `position` others.
  void check(Tokens tokens, size_t position) const;
  /// Checks them first.
  void append(Tokens tokens);
  /// Keeps the first `count` tokens. Those after the latest restart among them are pending again.
  void rewind(size_t count);
  /// Becomes the first `computed.count` of these checked tokens.
  void adopt(Tokens tokens, Computed computed);

  /// How many tokens this has in common with the start of `other`.
  [[nodiscard]] size_t common_start(Tokens other) const;
  /// How many tokens would stay cached after `rewind(count)`.
  [[nodiscard]] size_t reusable(size_t count) const { return computed_.reusable(count); }
  /// Becomes what is reusable of another sequence's first `count` tokens, on the same pages.
  void share_start(const Sequence& source, size_t count);
  /// Asks for a restart at the end of a start that other texts share. It replaces an earlier one;
  /// of those that lie ahead, the nearest counts.
  void expect_fork(size_t position);

  // For the runner.

  /// Comes before the next `count` pending tokens are computed, and takes their pages. Of all that
  /// are then cached, the last `draft_tokens` are likely to be rewound.
  void begin_pass(size_t count, size_t draft_tokens);
  [[nodiscard]] Row row(size_t position) const;
  void end_pass(size_t count);
  /// Ends a pass that stopped before its end.
  void abandon_pass() { rewind(size_); }

 private:
  size_t vocabulary_;
  CacheLimits limits_;
  Computed computed_;
  Token* tokens_;
  size_t size_ = 0;
};

}  // namespace lacuna
