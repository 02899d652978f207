#pragma once

#include "engine/model/attention.h"
#include "engine/model/rotary.h"
#include "engine/model/weights.h"

namespace lacuna {

struct BlockLimits {
  size_t batch;  ///< The most tokens in one call.
  size_t context;
};

/// Consecutive tokens of a sequence.
struct Batch {
  float* activations;  ///< [tokens][hidden], changed in place.
  size_t first_position;
  size_t tokens;
  size_t first_wanted = 0;  ///< Earlier tokens only leave their keys and values in the cache.
};

/// The four inputs of a layer's projections.
enum class Stage { query_key_value, output, gate_up, down };

/// Sees an input, [tokens][cols], before it is multiplied. Returns false to stop there.
using Observer = std::function<bool(Stage stage, const float* input)>;

/// One layer of the decoder, as a function of its weights; this holds only scratch memory.
class Block {
 public:
  Block(const ModelConfig& config, Processor processor, BlockLimits limits);
  static uint64_t memory_needed(const ModelConfig& config, size_t threads, BlockLimits limits);

  /// The first half of a layer.
  void run_attention(const LayerWeights& weights, LayerSettings settings, LayerCache cache,
                     Batch batch, const Observer& observer = nullptr);
  /// The second half.
  void run_feed_forward(const LayerWeights& weights, Batch batch,
                        const Observer& observer = nullptr);

  /// The last step of a model: `logits` gets [tokens][vocabulary].
  void run_head(const Weights& weights, const float* activations, size_t tokens, float* logits);

 private:
  void normalize(const float* activations, size_t tokens, const std::vector<float>& weights);
  void encode_positions(const LayerWeights& weights, LayerSettings settings, Batch batch);
  void store_kv(LayerCache cache, Batch batch);
  void add_update(float* activations, size_t tokens);

  const ModelConfig& config_;
  Processor processor_;
  Multiplier multiplier_;
  Rotary rotary_;
  Attention attention_;
  Buffer normed_, queries_, keys_, values_, attended_, gate_, up_, update_;
};

}  // namespace lacuna
