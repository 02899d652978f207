#include "engine/layers/recurrent_mixer.h"

#include <cmath>

namespace lacuna {
namespace {

/// Their filters and history stay in the first-level cache.
constexpr size_t kChannelsAtOnce = 256;
constexpr size_t kStepsAtOnce = 32;
/// As in transformers, where no config sets it.
constexpr float kUnitLengthEpsilon = 1e-6F;

/// Calls `body(row, first_channel, channels)` for every row, in their order for any one channel.
template <class Body>
void for_channel_ranges(ThreadPool& pool, size_t channels, size_t rows, const Body& body) {
  pool.for_each(divide_up(channels, kChannelsAtOnce), [&](size_t range) {
    const size_t first = range * kChannelsAtOnce;
    const size_t count = std::min(kChannelsAtOnce, channels - first);
    for (size_t row = 0; row < rows; ++row) body(row, first, count);
  });
}

float softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }

}  // namespace

const float* RecurrentMixer::run_short_convolution(Layer layer, Batch batch, const float* normed) {
  const size_t channels = layer.spec.convolution.channels;
  const size_t rows = batch.rows.size();
  matmul_.multiply(normed, rows, {{layer.weights.input, inputs_}});
  for_channel_ranges(backend_.pool, channels, rows, [&](size_t row, size_t first, size_t count) {
    const float* gate_before = inputs_ + row * 3 * channels + first;
    const float* gate_after = gate_before + channels;
    float* x = outputs_ + row * channels + first;
    std::copy_n(gate_after + channels, count, x);
    backend_.kernels.activate(Activation::identity, x, gate_before, count);
    convolve(layer, batch.rows[row], first, {x, count});
    backend_.kernels.activate(Activation::identity, x, gate_after, count);
  });
  return outputs_ + batch.first_wanted * channels;
}

const float* RecurrentMixer::run_delta_net(Layer layer, Batch batch, const float* normed) {
  const LayerWeights& weights = layer.weights;
  const size_t channels = layer.spec.convolution.channels;
  const size_t rows = batch.rows.size();
  matmul_.multiply(normed, rows,
                   {{weights.input, inputs_},
                    {weights.mixer_gate, gates_},
                    {weights.rate, rates_},
                    {weights.decay, decays_}});
  for_channel_ranges(backend_.pool, channels, rows, [&](size_t row, size_t first, size_t count) {
    float* x = inputs_ + row * channels + first;
    convolve(layer, batch.rows[row], first, {x, count});
    backend_.kernels.activate(Activation::silu, x, nullptr, count);
  });
  backend_.pool.for_each(rows, [&](size_t row) { prepare_delta_steps(layer, row); });
  backend_.pool.for_each(layer.spec.delta_net.value_heads,
                         [&](size_t head) { run_delta_head(layer, batch, head); });
  return gates_ + batch.first_wanted * layer.spec.delta_net.value_size();
}

void RecurrentMixer::convolve(Layer layer, const Row& row, size_t first_channel,
                              std::span<float> x) const {
  const auto [channels, taps, has_bias] = layer.spec.convolution;
  const size_t begin = layer.state_offset + first_channel;
  const size_t end = layer.state_offset + layer.spec.convolution.history_size();
  for (size_t at = begin; row.position == 0 && at < end; at += channels) {
    std::fill_n(row.state + at, x.size(), 0.0F);
  }
  backend_.kernels.convolve(
      {&layer.weights.filter[first_channel], row.state + begin, taps, channels}, x.data(),
      x.size());
  if (has_bias) backend_.kernels.add(x.data(), &layer.weights.filter_bias[first_channel], x.size());
  for (size_t at = begin; row.snapshot != nullptr && at < end; at += channels) {
    std::copy_n(row.state + at, x.size(), row.snapshot + at);
  }
}

/// Gives a key the length 1, and a query 1 / sqrt(key_dim). Rates and decays come into (0, 1).
void RecurrentMixer::prepare_delta_steps(Layer layer, size_t row) {
  const DeltaNetSpec& spec = layer.spec.delta_net;
  const auto dim = static_cast<float>(spec.key_dim);
  float* vector = inputs_ + row * layer.spec.convolution.channels;
  for (const float factor : {1 / dim, 1 / std::sqrt(dim)}) {
    for (size_t head = 0; head < spec.key_heads; ++head, vector += spec.key_dim) {
      backend_.kernels.rms_norm(vector, nullptr, kUnitLengthEpsilon / dim, spec.key_dim, vector);
      scale({vector, spec.key_dim}, factor);
    }
  }
  backend_.kernels.activate(Activation::sigmoid, rates_ + row * spec.value_heads, nullptr,
                            spec.value_heads);
  for (size_t head = 0; head < spec.value_heads; ++head) {
    float& decay = decays_[row * spec.value_heads + head];
    const float fading =
        std::exp(layer.weights.log_decay[head]) * softplus(decay + layer.weights.decay_bias[head]);
    // Far smaller factors would make subnormal numbers, which are slow.
    decay = std::exp(-std::min(fading, 40.0F));
  }
}

/// Leaves the head's normalized and gated output in `gates_`.
void RecurrentMixer::run_delta_head(Layer layer, Batch batch, size_t head) {
  const DeltaNetSpec& spec = layer.spec.delta_net;
  const size_t matrix =
      layer.state_offset + layer.spec.convolution.history_size() + head * spec.matrix_size();
  const size_t key_offset = spec.key_head_of(head) * spec.key_dim;
  DeltaStep steps[kStepsAtOnce];
  size_t count = 0;
  for (size_t index = 0; index < batch.rows.size(); ++index) {
    const Row& row = batch.rows[index];
    const float* inputs = inputs_ + index * layer.spec.convolution.channels;
    const size_t at = index * spec.value_heads + head;
    if (row.position == 0) std::fill_n(row.state + matrix, spec.matrix_size(), 0.0F);
    steps[count++] = {.query = inputs + key_offset,
                      .key = inputs + spec.key_size() + key_offset,
                      .value = inputs + 2 * spec.key_size() + head * spec.value_dim,
                      .decay = decays_[at],
                      .rate = rates_[at],
                      .output = outputs_ + at * spec.value_dim};
    const bool goes_on = index + 1 < batch.rows.size() && batch.rows[index + 1].state == row.state;
    if (goes_on && row.snapshot == nullptr && count < kStepsAtOnce) continue;
    backend_.kernels.delta_rule(row.state + matrix, spec.key_dim, spec.value_dim, steps, count);
    count = 0;
    if (row.snapshot != nullptr) {
      std::copy_n(row.state + matrix, spec.matrix_size(), row.snapshot + matrix);
    }
  }
  for (size_t index = batch.first_wanted; index < batch.rows.size(); ++index) {
    const size_t offset = (index * spec.value_heads + head) * spec.value_dim;
    backend_.kernels.rms_norm(outputs_ + offset, layer.weights.delta_norm.data(),
                              layer.spec.norm_epsilon, spec.value_dim, outputs_ + offset);
    backend_.kernels.activate(Activation::silu, gates_ + offset, outputs_ + offset, spec.value_dim);
  }
}

RecurrentMixer::RecurrentMixer(const ModelSpec& spec, BatchLimits limits, Matmul& matmul,
                               Backend& backend, Arena& arena)
    : matmul_(matmul), backend_(backend) {
  const auto take = [&](size_t (*width)(const LayerSpec&)) {
    return take_rows(spec, limits, arena, width);
  };
  inputs_ = take([](const LayerSpec& layer) {
    return layer.convolution.channels * (layer.mixer == Mixer::short_convolution ? 3 : 1);
  });
  outputs_ = take([](const LayerSpec& layer) {
    return layer.mixer == Mixer::delta_net ? layer.delta_net.value_size()
                                           : layer.convolution.channels;
  });
  gates_ = take([](const LayerSpec& layer) { return layer.delta_net.value_size(); });
  for (float** rows : {&rates_, &decays_}) {
    *rows = take([](const LayerSpec& layer) { return layer.delta_net.value_heads; });
  }
}

}  // namespace lacuna
