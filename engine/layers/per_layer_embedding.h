#pragma once

#include "engine/layers/part.h"

namespace lacuna {

/// Gemma 4's per-layer embeddings: output(activation(gate(x)) * e), where e is the token's own
/// embedding for this layer.
struct PerLayerEmbeddingSpec {
  size_t width = 0;  ///< hidden_size_per_layer_input. 0 for a layer without.
  Activation activation = Activation::silu;

  bool operator==(const PerLayerEmbeddingSpec&) const = default;
  [[nodiscard]] auto fields() const { return std::tie(width, activation); }
  [[nodiscard]] std::unique_ptr<Part> build(PartBuilder& builder) const;
};

}  // namespace lacuna
