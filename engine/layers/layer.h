#pragma once

#include "engine/layers/attention.h"
#include "engine/layers/recurrent_mixer.h"

namespace lacuna {

/// Sees an input, [rows][cols], before it is multiplied. Returns false to stop there.
using Observer = std::function<bool(Stage stage, const float* input)>;

/// Runs any layer of one model, for inference and for calibration. It holds only scratch memory.
class DecoderLayer {
 public:
  DecoderLayer(const ModelSpec& spec, BatchLimits limits, Backend& backend, Arena& arena);

  /// The first half of a layer.
  void run_mixer(Layer layer, Batch batch, const Observer& observer = nullptr);
  /// The second half.
  void run_feed_forward(Layer layer, Batch batch, const Observer& observer = nullptr);
  /// What few layers have after that. `embeddings` has this layer's for the batch's rows, `stride`
  /// apart.
  void run_per_layer_embedding(Layer layer, Batch batch, const float* embeddings, size_t stride);
  void scale_output(Layer layer, Batch batch);

 private:
  const float* mix(Layer layer, Batch batch);
  void activate(Layer layer, size_t rows);
  void normalize(Layer layer, const std::vector<float>& weights, Batch batch, size_t first_row);
  void add_update(Layer layer, const std::vector<float>& norm, Batch batch);

  size_t hidden_size_;
  Backend& backend_;
  Matmul matmul_;
  AttentionMixer attention_;
  RecurrentMixer recurrent_;
  // Each is [rows][its width in the layer that runs].
  float *normed_, *gate_, *up_, *update_;
};

}  // namespace lacuna
