#include "engine/layers/attention.h"

#include <algorithm>
#include <cmath>

namespace lacuna {
namespace {

size_t gates_size(const AttentionSpec& spec) {
  if (spec.gate == AttentionGate::by_head) return spec.heads;
  return spec.gate == AttentionGate::by_channel ? spec.query_size() : 0;
}

size_t query_rows(const AttentionSpec& spec) {
  return spec.query_size() * (spec.gate == AttentionGate::by_channel ? 2 : 1);
}

HeadsShape heads_shape(const AttentionSpec& spec) {
  return {spec.heads, spec.kv_heads, spec.head_dim, spec.window};
}

float query_scale(const AttentionSpec& spec, size_t position) {
  if (spec.query_growth == 0) return spec.query_scale;
  const size_t contexts = position / spec.rope.original_context;
  return spec.query_scale * (1 + spec.query_growth * std::log1p(static_cast<float>(contexts)));
}

}  // namespace

void Attention::run(LayerContext& context, Batch batch, const float* input, float* output) const {
  project(context, batch.rows.size(), input);
  encode_positions(context, batch);
  if (!spec_.kv_source) store_kv(context, batch);
  if (batch.wanted() == 0) return;
  context.attention.run({.shape = heads_shape(spec_),
                         .cache_layer = cache_layer_,
                         .rows = batch.rows.subspan(batch.first_wanted),
                         .queries = context[queries_] + batch.first_wanted * spec_.query_size(),
                         .output = context[attended_]});
  if (spec_.gate != AttentionGate::none) gate_heads(context, batch);
  context.matmul.multiply(context[attended_], batch.wanted(), {{output_, output}});
}

void Attention::project(LayerContext& context, size_t rows, const float* input) const {
  const bool has_gated_queries = spec_.gate == AttentionGate::by_channel;
  context.matmul.multiply(input, rows,
                          {{query_, context[has_gated_queries ? gated_queries_ : queries_]},
                           {key_, context[keys_]},
                           {value_, context[values_]},
                           {gate_, context[gates_]}});
  if (spec_.values_are_keys) std::copy_n(context[keys_], rows * spec_.kv_size(), context[values_]);
  if (!has_gated_queries) return;
  const size_t dim = spec_.head_dim;
  context.pool.for_each(rows, [&](size_t row) {
    for (size_t head = row * spec_.heads; head < (row + 1) * spec_.heads; ++head) {
      const float* both = context[gated_queries_] + 2 * head * dim;
      std::copy_n(both, dim, context[queries_] + head * dim);
      std::copy_n(both + dim, dim, context[gates_] + head * dim);
    }
  });
}

void Attention::encode_positions(LayerContext& context, Batch batch) const {
  const Kernels& kernels = context.kernels;
  const size_t kv_heads = spec_.kv_source ? 0 : spec_.kv_heads;
  Rotary& rotary = context.rotaries[rotary_];
  context.pool.for_each(batch.rows.size(), [&](size_t row) {
    const size_t position = batch.rows[row].position;
    const float* turns = rotary.turns(row, position);
    const auto encode = [&](float* head, const RmsNorm& norm) {
      if (norm) norm.apply(kernels, head, head);
      if (spec_.rotates) kernels.rotate(head, turns, turns + rotary.pairs(), rotary.pairs());
    };
    float* queries = context[queries_] + row * spec_.query_size();
    for (size_t head = 0; head < spec_.heads; ++head) {
      encode(queries + head * spec_.head_dim, query_norm_);
    }
    scale(context.kernels, {queries, spec_.query_size()}, query_scale(spec_, position));
    for (size_t head = row * kv_heads; head < (row + 1) * kv_heads; ++head) {
      encode(context[keys_] + head * spec_.head_dim, key_norm_);
      float* value = context[values_] + head * spec_.head_dim;
      if (value_norm_) value_norm_.apply(kernels, value, value);
    }
  });
}

void Attention::store_kv(LayerContext& context, Batch batch) const {
  const size_t rows = batch.rows.size();
  // Head by head, since the keys of 32 neighbouring tokens share cache lines.
  const size_t grain = std::min<size_t>(4 * rows, 32);
  context.pool.for_ranges(spec_.kv_heads * rows, grain, [&](size_t begin, size_t end, size_t) {
    for (size_t task = begin; task < end; ++task) {
      const size_t head = task / rows;
      const Row& row = batch.rows[task % rows];
      const size_t offset = task % rows * spec_.kv_size() + head * spec_.head_dim;
      const LayerCache cache = row.cache->layer(cache_layer_);
      attention_of(context.kernels, cache.shape.type)
          .store(cache.shape_of(head), cache.segment(head, row.position / kSegmentPositions),
                 row.position % kSegmentPositions, context[keys_] + offset,
                 context[values_] + offset);
    }
  });
}

void Attention::gate_heads(LayerContext& context, Batch batch) const {
  const size_t size = gates_size(spec_);
  context.pool.for_each(batch.wanted(), [&](size_t row) {
    float* gates = context[gates_] + (batch.first_wanted + row) * size;
    float* heads = context[attended_] + row * spec_.query_size();
    context.kernels.activate(Activation::sigmoid, gates, nullptr, size);
    if (spec_.gate == AttentionGate::by_channel) {
      return context.kernels.activate(Activation::identity, heads, gates, size);
    }
    for (size_t head = 0; head < spec_.heads; ++head) {
      scale(context.kernels, {heads + head * spec_.head_dim, spec_.head_dim}, gates[head]);
    }
  });
}

Attention::Attention(AttentionSpec spec, PartBuilder& builder)
    : spec_(std::move(spec)),
      cache_layer_(spec_.kv_source
                       ? builder.kv_cache_of(*spec_.kv_source)
                       : builder.kv_cache({spec_.kv_heads, spec_.head_dim, spec_.window})),
      rotary_(builder.rotary({spec_.rope, spec_.head_dim})),
      queries_(builder.scratch(spec_.query_size())),
      keys_(builder.scratch(spec_.kv_size())),
      values_(builder.scratch(spec_.kv_size())),
      gates_(builder.scratch(gates_size(spec_))),
      gated_queries_(
          builder.scratch(spec_.gate == AttentionGate::by_channel ? query_rows(spec_) : 0)),
      attended_(builder.scratch(spec_.query_size())) {
  builder.needs().attentions.push_back(heads_shape(spec_));
  take_tensors(builder);
}

void Attention::take_tensors(PartBuilder& builder) {
  using Spec = AttentionSpec;
  const bool stores = !spec_.kv_source;
  const PartBuilder::Slice slices[] = {
      {&Spec::kQuery, query_rows(spec_), &query_},
      {&Spec::kKey, spec_.kv_size(), stores ? &key_ : nullptr},
      {&Spec::kValue, spec_.kv_size(), stores ? &value_ : nullptr}};
  builder.begin_input(builder.hidden_size());
  builder.fusable(Spec::kQueryKeyValue, {slices, stores && spec_.values_are_keys ? 2U : 3U},
                  spec_.has_qkv_bias);
  if (spec_.gate == AttentionGate::by_head) gate_ = builder.projection(Spec::kGate, spec_.heads);
  if (spec_.has_qk_norm) query_norm_ = builder.norm(Spec::kQueryNorm, spec_.head_dim);
  if (spec_.has_qk_norm && stores) key_norm_ = builder.norm(Spec::kKeyNorm, spec_.head_dim);
  if (!stores) builder.unused(Spec::kKeyNorm, 1, spec_.head_dim);
  if (spec_.has_value_norm) value_norm_ = {spec_.head_dim, builder.norm_epsilon()};
  builder.begin_input(spec_.query_size());
  output_ = builder.projection(Spec::kOutput, builder.hidden_size(), spec_.has_output_bias);
}

std::unique_ptr<Part> AttentionSpec::build(PartBuilder& builder) const {
  return std::make_unique<Attention>(*this, builder);
}

}  // namespace lacuna
