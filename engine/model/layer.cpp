#include "engine/model/layer.h"

#include <algorithm>

namespace lacuna {
namespace {

size_t widest_input(const ModelConfig& config) {
  return std::max({config.hidden_size, config.query_size(), config.feed_forward_size});
}

bool stops_at(const Observer& observer, Stage stage, const Buffer& input) {
  return observer && !observer(stage, input.row(0));
}

}  // namespace

Block::Block(const ModelConfig& config, Processor processor, BlockLimits limits)
    : config_(config),
      processor_(processor),
      multiplier_(processor, limits.batch, widest_input(config)),
      rotary_(config, processor, limits.batch),
      attention_(config, processor, limits.context),
      normed_(limits.batch, config.hidden_size),
      queries_(limits.batch, config.query_size()),
      keys_(limits.batch, config.kv_size()),
      values_(limits.batch, config.kv_size()),
      attended_(limits.batch, config.query_size()),
      gate_(limits.batch, config.feed_forward_size),
      up_(limits.batch, config.feed_forward_size),
      update_(limits.batch, config.hidden_size) {}

uint64_t Block::memory_needed(const ModelConfig& config, size_t threads, BlockLimits limits) {
  const uint64_t floats =
      config.head_dim + 2 * (uint64_t{config.hidden_size} + config.query_size() + config.kv_size() +
                             config.feed_forward_size);
  return floats * limits.batch * sizeof(float) +
         Multiplier::memory_needed(limits.batch, widest_input(config)) +
         Attention::memory_needed(config, threads, limits.context);
}

void Block::run_attention(const LayerWeights& weights, LayerSettings settings, LayerCache cache,
                          Batch batch, const Observer& observer) {
  normalize(batch.activations, batch.tokens, weights.attention_norm);
  if (stops_at(observer, Stage::query_key_value, normed_)) return;
  multiplier_.multiply(normed_.row(0), batch.tokens,
                       {{weights.query, queries_.row(0)},
                        {weights.key, keys_.row(0)},
                        {weights.value, values_.row(0)}});
  encode_positions(weights, settings, batch);
  store_kv(cache, batch);

  const size_t tokens = batch.tokens - batch.first_wanted;
  if (tokens == 0) return;
  float* activations = batch.activations + batch.first_wanted * config_.hidden_size;
  attention_.run({.cache = cache,
                  .window = settings.window,
                  .first_position = batch.first_position + batch.first_wanted,
                  .tokens = tokens,
                  .queries = queries_.row(batch.first_wanted),
                  .output = attended_.row(0)});
  if (stops_at(observer, Stage::output, attended_)) return;
  multiplier_.multiply(attended_.row(0), tokens, {{weights.output, update_.row(0)}});
  add_update(activations, tokens);
}

void Block::run_feed_forward(const LayerWeights& weights, Batch batch, const Observer& observer) {
  const size_t tokens = batch.tokens - batch.first_wanted;
  if (tokens == 0) return;
  float* activations = batch.activations + batch.first_wanted * config_.hidden_size;
  normalize(activations, tokens, weights.feed_forward_norm);
  if (stops_at(observer, Stage::gate_up, normed_)) return;
  multiplier_.multiply_gated(normed_.row(0), tokens, {weights.gate, gate_.row(0)},
                             {weights.up, up_.row(0)});
  if (stops_at(observer, Stage::down, gate_)) return;
  multiplier_.multiply(gate_.row(0), tokens, {{weights.down, update_.row(0)}});
  add_update(activations, tokens);
}

void Block::run_head(const Weights& weights, const float* activations, size_t tokens,
                     float* logits) {
  normalize(activations, tokens, weights.final_norm);
  multiplier_.multiply(normed_.row(0), tokens, {{weights.head, logits}});
}

void Block::normalize(const float* activations, size_t tokens, const std::vector<float>& weights) {
  processor_.pool.for_each(tokens, [&](size_t token) {
    processor_.kernels.rms_norm(activations + token * weights.size(), weights.data(),
                                config_.norm_epsilon, weights.size(), normed_.row(token));
  });
}

void Block::encode_positions(const LayerWeights& weights, LayerSettings settings, Batch batch) {
  rotary_.prepare(batch.first_position, batch.tokens);
  const auto encode = [&](size_t token, const Buffer& heads, const std::vector<float>& norm) {
    for (size_t offset = 0; offset < heads.width(); offset += config_.head_dim) {
      float* head = heads.row(token) + offset;
      if (!norm.empty()) {
        processor_.kernels.rms_norm(head, norm.data(), config_.norm_epsilon, norm.size(), head);
      }
      if (settings.rotates) rotary_.apply(token, head);
    }
  };
  processor_.pool.for_each(batch.tokens, [&](size_t token) {
    encode(token, queries_, weights.query_norm);
    encode(token, keys_, weights.key_norm);
  });
}

void Block::store_kv(LayerCache cache, Batch batch) {
  // Head by head, since the keys of 32 neighbouring tokens share cache lines.
  const size_t count = config_.kv_heads * batch.tokens;
  processor_.pool.for_ranges(count, 32, [&](size_t begin, size_t end, size_t /*thread*/) {
    for (size_t task = begin; task < end; ++task) {
      const size_t head = task / batch.tokens;
      const size_t token = task % batch.tokens;
      const size_t position = batch.first_position + token;
      processor_.kernels.store_kv(cache.shape, cache.segment(head, position / kSegmentPositions),
                                  position % kSegmentPositions,
                                  keys_.row(token) + head * config_.head_dim,
                                  values_.row(token) + head * config_.head_dim);
    }
  });
}

void Block::add_update(float* activations, size_t tokens) {
  processor_.pool.for_each(tokens, [&](size_t token) {
    processor_.kernels.add(activations + token * update_.width(), update_.row(token),
                           update_.width());
  });
}

}  // namespace lacuna
