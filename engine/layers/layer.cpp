#include "engine/layers/layer.h"

namespace lacuna {

void DecoderLayer::run_mixer(Layer layer, Batch batch, const Observer& observer) {
  const LayerWeights& weights = layer.weights;
  normalize(layer, weights.mixer_norm, batch, 0);
  if (observer && !observer(Stage::mixer, normed_)) return;
  const float* mixed = mix(layer, batch);
  if (batch.wanted() == 0 || (observer && !observer(Stage::output, mixed))) return;
  matmul_.multiply(mixed, batch.wanted(), {{weights.output, update_}});
  add_update(layer, weights.mixer_output_norm, batch);
}

void DecoderLayer::run_feed_forward(Layer layer, Batch batch, const Observer& observer) {
  const LayerWeights& weights = layer.weights;
  if (batch.wanted() == 0) return;
  normalize(layer, weights.feed_forward_norm, batch, batch.first_wanted);
  if (observer && !observer(Stage::gate_up, normed_)) return;
  activate(layer, batch.wanted());
  if (observer && !observer(Stage::down, gate_)) return;
  matmul_.multiply(gate_, batch.wanted(), {{weights.down, update_}});
  add_update(layer, weights.feed_forward_output_norm, batch);
}

void DecoderLayer::run_per_layer_embedding(Layer layer, Batch batch, const float* embeddings,
                                           size_t stride) {
  const size_t width = layer.spec.per_layer_width;
  if (width == 0 || batch.wanted() == 0) return;
  matmul_.multiply(batch.residual + batch.first_wanted * hidden_size_, batch.wanted(),
                   {{layer.weights.per_layer_gate, gate_}});
  backend_.pool.for_each(batch.wanted(), [&](size_t row) {
    backend_.kernels.activate(layer.spec.feed_forward.activation, gate_ + row * width,
                              embeddings + (batch.first_wanted + row) * stride, width);
  });
  matmul_.multiply(gate_, batch.wanted(), {{layer.weights.per_layer_output, update_}});
  add_update(layer, layer.weights.per_layer_norm, batch);
}

void DecoderLayer::scale_output(Layer layer, Batch batch) {
  if (!layer.spec.has_output_scale) return;
  backend_.pool.for_each(batch.wanted(), [&](size_t row) {
    scale({batch.residual + (batch.first_wanted + row) * hidden_size_, hidden_size_},
          layer.weights.output_scale[0]);
  });
}

const float* DecoderLayer::mix(Layer layer, Batch batch) {
  switch (layer.spec.mixer) {
    case Mixer::attention:
      break;
    case Mixer::short_convolution:
      return recurrent_.run_short_convolution(layer, batch, normed_);
    case Mixer::delta_net:
      return recurrent_.run_delta_net(layer, batch, normed_);
  }
  return attention_.run(layer, batch, normed_);
}

/// Leaves activation(gate) x up in `gate_`.
void DecoderLayer::activate(Layer layer, size_t rows) {
  const FeedForwardSpec& spec = layer.spec.feed_forward;
  const LayerWeights& weights = layer.weights;
  if (!spec.is_fused) {
    return matmul_.multiply_gated(normed_, rows, spec.activation, {weights.gate, gate_},
                                  {weights.up, up_});
  }
  matmul_.multiply(normed_, rows, {{weights.up, up_}});
  backend_.pool.for_each(rows, [&](size_t row) {
    const float* both = up_ + row * 2 * spec.width;
    float* gate = gate_ + row * spec.width;
    std::copy_n(both, spec.width, gate);
    backend_.kernels.activate(spec.activation, gate, both + spec.width, spec.width);
  });
}

void DecoderLayer::normalize(Layer layer, const std::vector<float>& weights, Batch batch,
                             size_t first_row) {
  backend_.pool.for_each(batch.rows.size() - first_row, [&](size_t row) {
    backend_.kernels.rms_norm(batch.residual + (first_row + row) * hidden_size_, weights.data(),
                              layer.spec.norm_epsilon, hidden_size_, normed_ + row * hidden_size_);
  });
}

void DecoderLayer::add_update(Layer layer, const std::vector<float>& norm, Batch batch) {
  backend_.pool.for_each(batch.wanted(), [&](size_t row) {
    float* update = update_ + row * hidden_size_;
    if (!norm.empty()) {
      backend_.kernels.rms_norm(update, norm.data(), layer.spec.norm_epsilon, hidden_size_, update);
    }
    scale({update, hidden_size_}, layer.spec.residual_scale);
    backend_.kernels.add(batch.residual + (batch.first_wanted + row) * hidden_size_, update,
                         hidden_size_);
  });
}

namespace {

size_t widest_input(const ModelSpec& spec) {
  size_t widest = 0;
  for (size_t layer = 0; layer < spec.layers.size(); ++layer) {
    for (const ProjectionSpec& one : projections_of(spec, layer)) {
      widest = std::max(widest, one.cols);
    }
  }
  return widest;
}

}  // namespace

DecoderLayer::DecoderLayer(const ModelSpec& spec, BatchLimits limits, Backend& backend,
                           Arena& arena)
    : hidden_size_(spec.hidden_size),
      backend_(backend),
      matmul_(limits.rows, widest_input(spec), backend, arena),
      attention_(spec, limits, matmul_, backend, arena),
      recurrent_(spec, limits, matmul_, backend, arena),
      normed_(arena.take<float>(uint64_t{limits.rows} * hidden_size_)),
      gate_(take_rows(spec, limits, arena,
                      [](const LayerSpec& layer) {
                        return std::max(layer.feed_forward.width, layer.per_layer_width);
                      })),
      up_(take_rows(spec, limits, arena,
                    [](const LayerSpec& layer) {
                      return layer.feed_forward.width * (layer.feed_forward.is_fused ? 2 : 1);
                    })),
      update_(arena.take<float>(uint64_t{limits.rows} * hidden_size_)) {}

}  // namespace lacuna
