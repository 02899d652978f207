#pragma once

#include "engine/layers/batch.h"

namespace lacuna {

/// The layers that carry a state from token to token, from their normalized input up to their
/// output projection. Threads divide the state, and each takes its part through all the rows.
class RecurrentMixer {
 public:
  RecurrentMixer(const ModelSpec& spec, BatchLimits limits, Matmul& matmul, Backend& backend,
                 Arena& arena);

  // These give the channels of the batch's wanted rows.
  const float* run_short_convolution(Layer layer, Batch batch, const float* normed);
  const float* run_delta_net(Layer layer, Batch batch, const float* normed);

 private:
  void convolve(Layer layer, const Row& row, size_t first_channel, std::span<float> x) const;
  void prepare_delta_steps(Layer layer, size_t row);
  void run_delta_head(Layer layer, Batch batch, size_t head);

  Matmul& matmul_;
  Backend& backend_;
  // Each is [rows][its width in the layer that runs].
  float *inputs_, *gates_, *rates_, *decays_, *outputs_;
};

}  // namespace lacuna
