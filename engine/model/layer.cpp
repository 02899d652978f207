#include "engine/model/layer.h"

#include <algorithm>

#include "formats/weights/codec.h"

namespace lacuna {

void DecoderLayer::run_attention(Layer layer, Batch batch, const Observer& observer) {
  const LayerWeights& weights = layer.weights;
  normalize(layer, weights.attention_norm, batch, 0);
  if (observer && !observer(Stage::query_key_value, normed_)) return;
  multiplier_.multiply(normed_, batch.rows.size(),
                       {{weights.query, queries_}, {weights.key, keys_}, {weights.value, values_}});
  encode_positions(layer, batch);
  store_kv(layer, batch);
  if (batch.wanted() == 0) return;
  attention_.run({.spec = layer.spec.attention,
                  .cache_layer = layer.cache_layer,
                  .rows = batch.rows.subspan(batch.first_wanted),
                  .queries = queries_ + batch.first_wanted * layer.spec.attention.query_size(),
                  .output = attended_});
  if (observer && !observer(Stage::output, attended_)) return;
  multiplier_.multiply(attended_, batch.wanted(), {{weights.output, update_}});
  add_update(layer, batch);
}

void DecoderLayer::run_feed_forward(Layer layer, Batch batch, const Observer& observer) {
  const LayerWeights& weights = layer.weights;
  if (batch.wanted() == 0) return;
  normalize(layer, weights.feed_forward_norm, batch, batch.first_wanted);
  if (observer && !observer(Stage::gate_up, normed_)) return;
  multiplier_.multiply_gated(normed_, batch.wanted(), {weights.gate, gate_}, {weights.up, up_});
  if (observer && !observer(Stage::down, gate_)) return;
  multiplier_.multiply(gate_, batch.wanted(), {{weights.down, update_}});
  add_update(layer, batch);
}

void DecoderLayer::normalize(Layer layer, const std::vector<float>& weights, Batch batch,
                             size_t first_row) {
  backend_.pool.for_each(batch.rows.size() - first_row, [&](size_t row) {
    backend_.kernels.rms_norm(batch.residual + (first_row + row) * hidden_size_, weights.data(),
                              layer.spec.norm_epsilon, hidden_size_, normed_ + row * hidden_size_);
  });
}

void DecoderLayer::encode_positions(Layer layer, Batch batch) {
  const AttentionSpec& spec = layer.spec.attention;
  const size_t half = spec.head_dim / 2;
  Rotary& rotary = *std::ranges::find_if(rotaries_, [&](auto& one) { return one.serves(spec); });
  backend_.pool.for_each(batch.rows.size(), [&](size_t row) {
    const float* turns = rotary.turns(row, batch.rows[row].position);
    const auto encode = [&](float* heads, size_t width, const std::vector<float>& norm) {
      for (float* head = heads; head != heads + width; head += spec.head_dim) {
        if (spec.has_qk_norm) {
          backend_.kernels.rms_norm(head, norm.data(), layer.spec.norm_epsilon, norm.size(), head);
        }
        if (spec.rotates) backend_.kernels.rotate(head, turns, turns + half, half);
      }
    };
    float* queries = queries_ + row * spec.query_size();
    encode(queries, spec.query_size(), layer.weights.query_norm);
    encode(keys_ + row * spec.kv_size(), spec.kv_size(), layer.weights.key_norm);
    scale({queries, spec.query_size()}, spec.query_scale);
  });
}

void DecoderLayer::store_kv(Layer layer, Batch batch) {
  const AttentionSpec& spec = layer.spec.attention;
  const size_t rows = batch.rows.size();
  // Head by head, since the keys of 32 neighbouring tokens share cache lines.
  backend_.pool.for_ranges(spec.kv_heads * rows, 32, [&](size_t begin, size_t end, size_t) {
    for (size_t task = begin; task < end; ++task) {
      const size_t head = task / rows;
      const Row& row = batch.rows[task % rows];
      const size_t offset = task % rows * spec.kv_size() + head * spec.head_dim;
      const LayerCache cache = row.cache->layer(layer.cache_layer);
      backend_.kernels.store_kv(cache.shape_of(head),
                                cache.segment(head, row.position / kSegmentPositions),
                                row.position % kSegmentPositions, keys_ + offset, values_ + offset);
    }
  });
}

void DecoderLayer::add_update(Layer layer, Batch batch) {
  backend_.pool.for_each(batch.wanted(), [&](size_t row) {
    float* update = update_ + row * hidden_size_;
    scale({update, hidden_size_}, layer.spec.residual_scale);
    backend_.kernels.add(batch.residual + (batch.first_wanted + row) * hidden_size_, update,
                         hidden_size_);
  });
}

DecoderLayer::DecoderLayer(const ModelSpec& spec, BatchLimits limits, Backend& backend,
                           Arena& arena)
    : hidden_size_(spec.hidden_size),
      backend_(backend),
      multiplier_(limits.rows,
                  most_of_any_layer(spec,
                                    [&](const LayerSpec& layer) {
                                      return std::max({hidden_size_, layer.attention.query_size(),
                                                       layer.feed_forward.width});
                                    }),
                  backend, arena),
      attention_(spec, limits, backend, arena) {
  const auto take = [&](auto width) {
    return arena.take<float>(uint64_t{limits.rows} * most_of_any_layer(spec, width));
  };
  for (float** rows : {&normed_, &update_}) {
    *rows = take([this](const LayerSpec&) { return hidden_size_; });
  }
  for (float** rows : {&queries_, &attended_}) {
    *rows = take([](const LayerSpec& layer) { return layer.attention.query_size(); });
  }
  for (float** rows : {&keys_, &values_}) {
    *rows = take([](const LayerSpec& layer) { return layer.attention.kv_size(); });
  }
  for (float** rows : {&gate_, &up_}) {
    *rows = take([](const LayerSpec& layer) { return layer.feed_forward.width; });
  }
  for (const LayerSpec& layer : spec.layers) {
    if (std::ranges::none_of(rotaries_, [&](auto& one) { return one.serves(layer.attention); })) {
      rotaries_.emplace_back(layer.attention, limits.rows, arena);
    }
  }
}

void embed(const ModelSpec& spec, const Weights& weights, Token token, float* residual) {
  decode(weights.embedding, static_cast<size_t>(token), 0, spec.hidden_size, residual);
  scale({residual, spec.hidden_size}, spec.embedding_scale);
}

void scale(std::span<float> numbers, float factor) {
  if (factor == 1) return;
  for (float& number : numbers) number *= factor;
}

}  // namespace lacuna
