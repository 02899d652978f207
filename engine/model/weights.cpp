#include "engine/model/weights.h"

#include "formats/base/error.h"
#include "formats/weights/codec.h"

namespace lacuna {
namespace {

/// The one list of a model's tensors. Calls `matrix(spec, Tensor&)` or `vector(spec, floats&)`.
template <class Matrix, class Vector>
void visit_tensors(const ModelConfig& config, Weights& weights, Matrix matrix, Vector vector) {
  const size_t hidden = config.hidden_size;
  const size_t inner = config.feed_forward_size;
  const bool qkv_bias = config.has_attention_bias || config.family->has_qkv_bias;
  matrix({std::string(kEmbeddingName), Role::embedding, config.vocabulary, hidden},
         weights.embedding);
  weights.layers.resize(config.layers.size());
  for (size_t index = 0; index < config.layers.size(); ++index) {
    const auto norm = [&](const char* name, size_t size, std::vector<float>& target) {
      vector({layer_tensor_name(index, name) + ".weight", Role::norm, 1, size}, target);
    };
    const auto projection = [&](const char* name, size_t rows, size_t cols, bool has_bias,
                                Projection& target) {
      const std::string stem = layer_tensor_name(index, name);
      matrix({stem + ".weight", Role::projection, rows, cols}, target.weights);
      if (has_bias) vector({stem + ".bias", Role::bias, 1, rows}, target.bias);
    };
    LayerWeights& layer = weights.layers[index];
    norm("input_layernorm", hidden, layer.attention_norm);
    projection("self_attn.q_proj", config.query_size(), hidden, qkv_bias, layer.query);
    projection("self_attn.k_proj", config.kv_size(), hidden, qkv_bias, layer.key);
    projection("self_attn.v_proj", config.kv_size(), hidden, qkv_bias, layer.value);
    if (config.family->has_qk_norm) {
      norm("self_attn.q_norm", config.head_dim, layer.query_norm);
      norm("self_attn.k_norm", config.head_dim, layer.key_norm);
    }
    projection("self_attn.o_proj", hidden, config.query_size(), config.has_attention_bias,
               layer.output);
    norm("post_attention_layernorm", hidden, layer.feed_forward_norm);
    projection("mlp.gate_proj", inner, hidden, config.has_feed_forward_bias, layer.gate);
    projection("mlp.up_proj", inner, hidden, config.has_feed_forward_bias, layer.up);
    projection("mlp.down_proj", hidden, inner, config.has_feed_forward_bias, layer.down);
  }
  vector({std::string(kFinalNormName), Role::norm, 1, hidden}, weights.final_norm);
  if (config.ties_embeddings) {
    weights.head.weights = weights.embedding;
  } else {
    matrix({std::string(kHeadName), Role::head, config.vocabulary, hidden}, weights.head.weights);
  }
}

}  // namespace

std::string layer_tensor_name(size_t layer, std::string_view rest) {
  return concat(kLayerPrefix, layer, '.', rest);
}

std::vector<TensorSpec> tensor_specs(const ModelConfig& config) {
  std::vector<TensorSpec> specs;
  const auto list = [&specs](const TensorSpec& spec, auto& /*target*/) { specs.push_back(spec); };
  Weights unused;
  visit_tensors(config, unused, list, list);
  return specs;
}

Weights bind_weights(const ModelConfig& config,
                     const std::function<Tensor(const TensorSpec&)>& find) {
  Weights weights;
  visit_tensors(
      config, weights, [&](const TensorSpec& spec, Tensor& target) { target = find(spec); },
      [&](const TensorSpec& spec, std::vector<float>& target) {
        target.resize(spec.cols);
        decode(find(spec), 0, 0, spec.cols, target.data());
      });
  return weights;
}

}  // namespace lacuna
