#pragma once

#include "engine/layers/flash_attention.h"
#include "engine/layers/rotary.h"

namespace lacuna {

/// An attention layer, from its normalized input up to its output projection.
class AttentionMixer {
 public:
  AttentionMixer(const ModelSpec& spec, BatchLimits limits, Matmul& matmul, Backend& backend,
                 Arena& arena);

  /// Gives the heads of the batch's wanted rows.
  const float* run(Layer layer, Batch batch, const float* normed);

 private:
  void project(Layer layer, size_t rows, const float* normed);
  void separate(const AttentionSpec& spec, size_t row);
  void encode_positions(Layer layer, Batch batch);
  void store_kv(Layer layer, Batch batch);
  void gate_heads(const AttentionSpec& spec, Batch batch);

  Matmul& matmul_;
  Backend& backend_;
  Attention attention_;
  std::vector<Rotary> rotaries_;
  // Each is [rows][its width in the layer that runs].
  float* joined_;  ///< What a projection gives that holds more than the queries.
  float *queries_, *keys_, *values_, *gates_, *attended_;
};

}  // namespace lacuna
