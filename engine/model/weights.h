// The tensors of a model: their names and shapes, and checked views of them.
#pragma once

#include <functional>
#include <set>

#include "engine/model/spec.h"
#include "engine/runtime/matmul.h"
#include "engine/token.h"

namespace lacuna {

// Every family has these names.
constexpr std::string_view kEmbeddingName = "model.embed_tokens.weight";
constexpr std::string_view kHeadName = "lm_head.weight";

/// What a layer's spec does not call for is empty.
struct LayerWeights {
  std::vector<float> mixer_norm, mixer_output_norm;
  Projection input;  ///< Of a recurrent mixer, or of attention that is fused.
  Projection query, key, value;
  Projection mixer_gate, output;
  std::vector<float> query_norm, key_norm;

  std::vector<float> filter, filter_bias;  ///< [taps][channels], and [channels].
  Projection rate, decay;
  std::vector<float> log_decay, decay_bias, delta_norm;

  std::vector<float> feed_forward_norm, feed_forward_output_norm;
  Projection gate, up, down;  ///< If the first two are fused, `up` has both.

  Projection per_layer_gate, per_layer_output;
  std::vector<float> per_layer_norm, output_scale;
};

struct Weights {
  Tensor embedding;
  Tensor layer_embedding;
  Projection layer_embedding_projection;
  std::vector<float> layer_embedding_norm;
  std::vector<LayerWeights> layers;
  std::vector<float> final_norm;
  Projection head;
};

/// The inputs of a layer's projections, in the order in which they arise.
enum class Stage { mixer, output, gate_up, down, per_layer_gate, per_layer_output };

struct ProjectionSpec {
  std::string stem;  ///< Its tensors' names end in ".weight" and ".bias".
  Projection LayerWeights::*member;
  Stage stage;
  size_t rows;
  size_t cols;
  bool has_bias = false;
};

/// In the order of use.
std::vector<ProjectionSpec> projections_of(const ModelSpec& spec, size_t layer);

enum class Role {
  embedding,
  layer_embedding,
  head,
  projection,
  norm,       ///< It lacks the model's `norm_offset`.
  parameter,  ///< A bias, a filter, or any other small tensor.
};

struct TensorSpec {
  std::string name;
  Role role;
  size_t rows;  ///< 1 for a vector.
  size_t cols;
};

/// Every tensor that the spec calls for, in the order of use. A tied model has no head.
std::vector<TensorSpec> tensor_specs(const ModelSpec& spec);

/// Tensors that a checkpoint may have to no purpose: the keys and values of layers that read
/// another's.
std::set<std::string> unused_tensor_names(const ModelSpec& spec);

/// `find` gives a tensor of the spec's shape. Large ones stay views; norms and parameters are
/// decoded.
Weights bind_weights(const ModelSpec& spec, const std::function<Tensor(const TensorSpec&)>& find);

std::string layer_tensor_name(size_t layer, std::string_view rest, const TensorNames& names = {});
/// The layer that such a name has.
std::optional<size_t> layer_of(std::string_view name, const TensorNames& names = {});

}  // namespace lacuna
