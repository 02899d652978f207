#include "engine/model/weights.h"

#include "formats/base/error.h"
#include "formats/weights/codec.h"

namespace lacuna {
namespace {

/// The one list of a model's tensors. Calls `matrix(spec, Tensor&)` or `vector(spec, floats&)`.
template <class Matrix, class Vector>
void visit_tensors(const ModelSpec& spec, Weights& weights, Matrix matrix, Vector vector) {
  const size_t hidden = spec.hidden_size;
  matrix({std::string(kEmbeddingName), Role::embedding, spec.vocabulary, hidden},
         weights.embedding);
  weights.layers.resize(spec.layers.size());
  for (size_t index = 0; index < spec.layers.size(); ++index) {
    LayerWeights& layer = weights.layers[index];
    const auto norm = [&](const char* name, size_t size, std::vector<float>& target) {
      vector({layer_tensor_name(index, name) + ".weight", Role::norm, 1, size}, target);
    };
    const auto projections = [&, all = projections_of(spec, index)](Stage wanted) {
      for (const auto& [stem, member, stage, rows, cols, has_bias] : all) {
        if (stage != wanted) continue;
        matrix({stem + ".weight", Role::projection, rows, cols}, (layer.*member).weights);
        if (has_bias) vector({stem + ".bias", Role::bias, 1, rows}, (layer.*member).bias);
      }
    };
    norm("input_layernorm", hidden, layer.attention_norm);
    projections(Stage::query_key_value);
    if (const AttentionSpec& attention = spec.layers[index].attention; attention.has_qk_norm) {
      norm("self_attn.q_norm", attention.head_dim, layer.query_norm);
      norm("self_attn.k_norm", attention.head_dim, layer.key_norm);
    }
    projections(Stage::output);
    norm("post_attention_layernorm", hidden, layer.feed_forward_norm);
    projections(Stage::gate_up);
    projections(Stage::down);
  }
  vector({std::string(kFinalNormName), Role::norm, 1, hidden}, weights.final_norm);
  if (spec.ties_embeddings) {
    weights.head.weights = weights.embedding;
  } else {
    matrix({std::string(kHeadName), Role::head, spec.vocabulary, hidden}, weights.head.weights);
  }
}

}  // namespace

std::string layer_tensor_name(size_t layer, std::string_view rest) {
  return concat(kLayerPrefix, layer, '.', rest);
}

std::vector<ProjectionSpec> projections_of(const ModelSpec& spec, size_t layer) {
  const AttentionSpec& attention = spec.layers[layer].attention;
  const size_t hidden = spec.hidden_size;
  const size_t queries = attention.query_size();
  const size_t keys = attention.kv_size();
  const bool qkv_bias = attention.has_qkv_bias;
  const auto [inner, inner_bias] = spec.layers[layer].feed_forward;
  using Of = LayerWeights;
  std::vector<ProjectionSpec> projections{
      {"self_attn.q_proj", &Of::query, Stage::query_key_value, queries, hidden, qkv_bias},
      {"self_attn.k_proj", &Of::key, Stage::query_key_value, keys, hidden, qkv_bias},
      {"self_attn.v_proj", &Of::value, Stage::query_key_value, keys, hidden, qkv_bias},
      {"self_attn.o_proj", &Of::output, Stage::output, hidden, queries, attention.has_output_bias},
      {"mlp.gate_proj", &Of::gate, Stage::gate_up, inner, hidden, inner_bias},
      {"mlp.up_proj", &Of::up, Stage::gate_up, inner, hidden, inner_bias},
      {"mlp.down_proj", &Of::down, Stage::down, hidden, inner, inner_bias}};
  for (ProjectionSpec& projection : projections) {
    projection.stem = layer_tensor_name(layer, projection.stem);
  }
  return projections;
}

std::vector<TensorSpec> tensor_specs(const ModelSpec& spec) {
  std::vector<TensorSpec> specs;
  const auto list = [&specs](const TensorSpec& one, auto& /*target*/) { specs.push_back(one); };
  Weights unused;
  visit_tensors(spec, unused, list, list);
  return specs;
}

Weights bind_weights(const ModelSpec& spec, const std::function<Tensor(const TensorSpec&)>& find) {
  Weights weights;
  visit_tensors(
      spec, weights, [&](const TensorSpec& wanted, Tensor& target) { target = find(wanted); },
      [&](const TensorSpec& wanted, std::vector<float>& target) {
        target.resize(wanted.cols);
        decode(find(wanted), 0, 0, wanted.cols, target.data());
      });
  return weights;
}

}  // namespace lacuna
