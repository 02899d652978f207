// The tensors of a model: their names and shapes, and checked views of them.
#pragma once

#include <functional>

#include "engine/model/spec.h"
#include "engine/runtime/multiplier.h"
#include "engine/token.h"

namespace lacuna {

constexpr std::string_view kEmbeddingName = "model.embed_tokens.weight";
constexpr std::string_view kFinalNormName = "model.norm.weight";
constexpr std::string_view kHeadName = "lm_head.weight";
constexpr std::string_view kLayerPrefix = "model.layers.";

struct LayerWeights {
  std::vector<float> attention_norm;
  Projection query, key, value, output;
  std::vector<float> query_norm, key_norm;  ///< Empty in most families.
  std::vector<float> feed_forward_norm;
  Projection gate, up, down;
};

struct Weights {
  Tensor embedding;
  std::vector<LayerWeights> layers;
  std::vector<float> final_norm;
  Projection head;
};

/// The inputs of a layer's projections, in the order in which they arise.
enum class Stage { query_key_value, output, gate_up, down };

struct ProjectionSpec {
  std::string stem;  ///< Its tensors' names end in ".weight" and ".bias".
  Projection LayerWeights::*member;
  Stage stage;
  size_t rows;
  size_t cols;
  bool has_bias;
};

/// In the order of use.
std::vector<ProjectionSpec> projections_of(const ModelSpec& spec, size_t layer);

enum class Role { embedding, head, projection, norm, bias };

struct TensorSpec {
  std::string name;
  Role role;
  size_t rows;  ///< 1 for a vector.
  size_t cols;
};

/// Every tensor that the spec calls for, in the order of use. A tied model has no head.
std::vector<TensorSpec> tensor_specs(const ModelSpec& spec);

/// `find` gives a tensor of the spec's shape. Matrices stay views; vectors are decoded.
Weights bind_weights(const ModelSpec& spec, const std::function<Tensor(const TensorSpec&)>& find);

std::string layer_tensor_name(size_t layer, std::string_view rest);

}  // namespace lacuna
