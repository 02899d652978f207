#pragma once

#include "engine/model/attention.h"
#include "engine/model/rotary.h"
#include "engine/model/weights.h"

namespace lacuna {

struct Layer {
  const LayerSpec& spec;
  const LayerWeights& weights;
  size_t cache_layer;  ///< Which part of each row's cache is this layer's.
};

/// Sees an input, [rows][cols], before it is multiplied. Returns false to stop there.
using Observer = std::function<bool(Stage stage, const float* input)>;

/// Runs any layer of one model, for inference and for calibration. It holds only scratch memory.
class DecoderLayer {
 public:
  DecoderLayer(const ModelSpec& spec, BatchLimits limits, Backend& backend, Arena& arena);

  /// The first half of a layer.
  void run_attention(Layer layer, Batch batch, const Observer& observer = nullptr);
  /// The second half.
  void run_feed_forward(Layer layer, Batch batch, const Observer& observer = nullptr);

 private:
  void normalize(Layer layer, const std::vector<float>& weights, Batch batch, size_t first_row);
  void encode_positions(Layer layer, Batch batch);
  void store_kv(Layer layer, Batch batch);
  void add_update(Layer layer, Batch batch);

  size_t hidden_size_;
  Backend& backend_;
  Multiplier multiplier_;
  Attention attention_;
  std::vector<Rotary> rotaries_;
  // Each is [rows][its width in the layer that runs].
  float *normed_, *queries_, *keys_, *values_, *attended_, *gate_, *up_, *update_;
};

/// The first step of a model: writes one token's residual.
void embed(const ModelSpec& spec, const Weights& weights, Token token, float* residual);

void scale(std::span<float> numbers, float factor);

}  // namespace lacuna
