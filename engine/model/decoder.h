#pragma once

#include "engine/model/embedding.h"

namespace lacuna {

// Every family has these names.
constexpr std::string_view kEmbeddingName = "model.embed_tokens.weight";
constexpr std::string_view kHeadName = "lm_head.weight";

/// A stack of layers with its weights.
struct Decoder {
  /// Without `find` it has no weights, and only tells its needs.
  explicit Decoder(const ModelSpec& spec, FindTensor find = nullptr);

  /// The weights that one token reads.
  [[nodiscard]] uint64_t active_bytes() const;

  Tensor embedding;
  PerLayerTable per_layer_table;
  std::vector<Layer> layers;
  RmsNorm final_norm;
  Projection head;
  Needs needs;
};

/// Every tensor that the spec calls for, in the order of use. A tied model has no head.
std::vector<TensorSpec> tensor_specs(const ModelSpec& spec);

/// Tensors that a checkpoint may have to no purpose, such as the keys and values of layers that
/// read another's.
std::set<std::string> unused_tensor_names(const ModelSpec& spec);

}  // namespace lacuna
