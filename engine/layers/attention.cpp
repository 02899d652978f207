#include "engine/layers/attention.h"

#include <cmath>

namespace lacuna {
namespace {

size_t joined_size(const AttentionSpec& spec) {
  if (spec.is_fused) return spec.query_size() + 2 * spec.kv_size();
  return spec.gate == AttentionGate::by_channel ? 2 * spec.query_size() : 0;
}

size_t gates_size(const AttentionSpec& spec) {
  if (spec.gate == AttentionGate::by_head) return spec.heads;
  return spec.gate == AttentionGate::by_channel ? spec.query_size() : 0;
}

float query_scale(const AttentionSpec& spec, size_t position) {
  if (spec.query_growth == 0) return spec.query_scale;
  const size_t contexts = position / spec.rope.original_context;
  return spec.query_scale * (1 + spec.query_growth * std::log1p(static_cast<float>(contexts)));
}

}  // namespace

const float* AttentionMixer::run(Layer layer, Batch batch, const float* normed) {
  const AttentionSpec& spec = layer.spec.attention;
  project(layer, batch.rows.size(), normed);
  encode_positions(layer, batch);
  if (layer.spec.stores_kv()) store_kv(layer, batch);
  if (batch.wanted() == 0) return nullptr;
  attention_.run({.spec = spec,
                  .cache_layer = spec.kv_source.value_or(layer.cache_layer),
                  .rows = batch.rows.subspan(batch.first_wanted),
                  .queries = queries_ + batch.first_wanted * spec.query_size(),
                  .output = attended_});
  if (spec.gate != AttentionGate::none) gate_heads(spec, batch);
  return attended_;
}

void AttentionMixer::project(Layer layer, size_t rows, const float* normed) {
  const AttentionSpec& spec = layer.spec.attention;
  const LayerWeights& weights = layer.weights;
  const bool is_joined = joined_size(spec) != 0;
  matmul_.multiply(normed, rows,
                   {{weights.input, joined_},
                    {weights.query, is_joined ? joined_ : queries_},
                    {weights.key, keys_},
                    {weights.value, values_},
                    {weights.mixer_gate, gates_}});
  if (is_joined) backend_.pool.for_each(rows, [&](size_t row) { separate(spec, row); });
  if (spec.values_are_keys) std::copy_n(keys_, rows * spec.kv_size(), values_);
}

void AttentionMixer::separate(const AttentionSpec& spec, size_t row) {
  const float* next = joined_ + row * joined_size(spec);
  const auto take = [&next](float* parts, size_t index, size_t size) {
    std::copy_n(next, size, parts + index * size);
    next += size;
  };
  if (spec.is_fused) {
    take(queries_, row, spec.query_size());
    take(keys_, row, spec.kv_size());
    take(values_, row, spec.kv_size());
    return;
  }
  for (size_t head = row * spec.heads; head < (row + 1) * spec.heads; ++head) {
    take(queries_, head, spec.head_dim);
    take(gates_, head, spec.head_dim);
  }
}

void AttentionMixer::encode_positions(Layer layer, Batch batch) {
  const AttentionSpec& spec = layer.spec.attention;
  const Kernels& kernels = backend_.kernels;
  const size_t kv_heads = layer.spec.stores_kv() ? spec.kv_heads : 0;
  Rotary& rotary = *std::ranges::find_if(rotaries_, [&](auto& one) { return one.serves(spec); });
  backend_.pool.for_each(batch.rows.size(), [&](size_t row) {
    const size_t position = batch.rows[row].position;
    const float* turns = rotary.turns(row, position);
    const auto normalize = [&](float* head, const float* weights) {
      kernels.rms_norm(head, weights, layer.spec.norm_epsilon, spec.head_dim, head);
    };
    const auto encode = [&](float* head, const std::vector<float>& norm) {
      if (spec.has_qk_norm) normalize(head, norm.data());
      if (spec.rotates) kernels.rotate(head, turns, turns + rotary.pairs(), rotary.pairs());
    };
    float* queries = queries_ + row * spec.query_size();
    for (size_t head = 0; head < spec.heads; ++head) {
      encode(queries + head * spec.head_dim, layer.weights.query_norm);
    }
    scale({queries, spec.query_size()}, query_scale(spec, position));
    for (size_t head = row * kv_heads; head < (row + 1) * kv_heads; ++head) {
      encode(keys_ + head * spec.head_dim, layer.weights.key_norm);
      if (spec.has_value_norm) normalize(values_ + head * spec.head_dim, nullptr);
    }
  });
}

void AttentionMixer::store_kv(Layer layer, Batch batch) {
  const AttentionSpec& spec = layer.spec.attention;
  const size_t rows = batch.rows.size();
  // Head by head, since the keys of 32 neighbouring tokens share cache lines.
  const size_t grain = std::min<size_t>(4 * rows, 32);
  backend_.pool.for_ranges(spec.kv_heads * rows, grain, [&](size_t begin, size_t end, size_t) {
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

void AttentionMixer::gate_heads(const AttentionSpec& spec, Batch batch) {
  const size_t size = gates_size(spec);
  backend_.pool.for_each(batch.wanted(), [&](size_t row) {
    float* gates = gates_ + (batch.first_wanted + row) * size;
    float* heads = attended_ + row * spec.query_size();
    backend_.kernels.activate(Activation::sigmoid, gates, nullptr, size);
    if (spec.gate == AttentionGate::by_channel) {
      return backend_.kernels.activate(Activation::identity, heads, gates, size);
    }
    for (size_t head = 0; head < spec.heads; ++head) {
      scale({heads + head * spec.head_dim, spec.head_dim}, gates[head]);
    }
  });
}

AttentionMixer::AttentionMixer(const ModelSpec& spec, BatchLimits limits, Matmul& matmul,
                               Backend& backend, Arena& arena)
    : matmul_(matmul), backend_(backend), attention_(spec, limits, backend, arena) {
  const auto take = [&](auto width) {
    return take_rows(spec, limits, arena,
                     [&](const LayerSpec& layer) { return std::invoke(width, layer.attention); });
  };
  joined_ = take(joined_size);
  gates_ = take(gates_size);
  for (float** rows : {&queries_, &attended_}) *rows = take(&AttentionSpec::query_size);
  for (float** rows : {&keys_, &values_}) *rows = take(&AttentionSpec::kv_size);
  for (const LayerSpec& layer : spec.layers) {
    if (std::ranges::none_of(rotaries_, [&](auto& one) { return one.serves(layer.attention); })) {
      rotaries_.emplace_back(layer.attention, limits, arena);
    }
  }
}

}  // namespace lacuna
