#pragma once

#include "engine/model/layer.h"
#include "engine/token.h"

namespace lacuna {

/// The whole model over one sequence. It allocates nothing after its construction.
class Decoder {
 public:
  /// More gain nothing, and the scratch memory grows with it.
  static constexpr size_t kMaxBatch = 256;

  /// `config` and `weights` must outlive this.
  Decoder(const ModelConfig& config, const Weights& weights, Processor processor, size_t context,
          CacheType cache_type);

  /// Private memory with a full cache.
  static uint64_t memory_needed(const ModelConfig& config, size_t threads, size_t context,
                                CacheType cache_type);

  /// Runs valid tokens that fit the context, from `position` on; the cache must hold those before.
  /// `logits` gets a row for each of the last `wanted`. `keep_going` is asked before each layer.
  /// Returns how many tokens are now in the cache, which is all unless it said no.
  size_t run(Tokens tokens, size_t position, size_t wanted, float* logits,
             const std::function<bool()>& keep_going = nullptr);

  [[nodiscard]] const KvCache& cache() const { return cache_; }

 private:
  const ModelConfig& config_;
  const Weights& weights_;
  Processor processor_;
  KvCache cache_;
  Block block_;
  Buffer activations_;
};

}  // namespace lacuna
