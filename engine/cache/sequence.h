#pragma once

#include "engine/cache/kv_cache.h"
#include "engine/cache/recurrent_state.h"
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

/// One text: its tokens, and the KV cache and recurrent state of those that a Runner has computed.
/// The others are *pending*.
class Sequence {
 public:
  /// `arena` must outlive this.
  Sequence(const CacheShape& shape, CacheLimits limits, Arena& arena);

  [[nodiscard]] const CacheLimits& limits() const { return limits_; }
  [[nodiscard]] Tokens tokens() const { return {tokens_, size_}; }
  [[nodiscard]] size_t cached() const { return cached_; }
  [[nodiscard]] size_t pending() const { return size_ - cached_; }
  /// Windows have moved past what an earlier position would need.
  [[nodiscard]] size_t earliest_restart() const { return earliest_restart_; }
  [[nodiscard]] const KvCache& cache() const { return cache_; }
  [[nodiscard]] RecurrentState& state() { return state_; }

  /// Throws unless the tokens are the model's, and fit after `position` others.
  void check(Tokens tokens, size_t position) const;
  /// Checks them first.
  void append(Tokens tokens);
  /// Keeps the first `count` tokens. Those after the latest snapshot of a recurrent state are
  /// pending again, and so are all if a window has moved past them.
  void rewind(size_t count);

  /// How many tokens this has in common with the start of `other`.
  [[nodiscard]] size_t common_start(Tokens other) const;
  /// How many tokens would stay cached after `rewind(count)`.
  [[nodiscard]] size_t reusable(size_t count) const;
  /// Becomes the first `count` tokens of another sequence, where they must be reusable.
  void copy_start(const Sequence& source, size_t count);

  // For those who write the cache.

  /// Comes before the next `count` pending tokens are computed, since they may replace others.
  /// Of all that are then cached, the last `draft_tokens` are likely to be rewound.
  void begin_pass(size_t count, size_t draft_tokens);
  [[nodiscard]] Row row(size_t position) const;
  void end_pass(size_t count);
  /// Ends a pass that stopped between two layers.
  void abandon_pass() { rewind(size_); }
  /// Makes these checked tokens the cached ones. The caller fills in what `earliest_restart` and
  /// the positions after it need, and the recurrent state.
  void adopt(Tokens tokens, size_t earliest_restart);

 private:
  size_t vocabulary_;
  CacheLimits limits_;
  KvCache cache_;
  RecurrentState state_;
  Token* tokens_;
  size_t size_ = 0;
  size_t cached_ = 0;
  size_t earliest_restart_ = 0;
};

}  // namespace lacuna
