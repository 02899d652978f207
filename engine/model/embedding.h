// The first step of a model: from tokens to vectors.
#pragma once

#include "engine/layers/batch.h"

namespace lacuna {

/// Writes one token's residual.
void embed(const ModelSpec& spec, const Weights& weights, Token token, float* residual);

/// A token's further embeddings, one for each layer, in a model that has such.
class LayerEmbeddings {
 public:
  LayerEmbeddings(const ModelSpec& spec, size_t max_rows, Backend& backend, Arena& arena);

  /// `residual` is what `embed` gave for the tokens.
  void compute(const Weights& weights, Tokens tokens, const float* residual);

  /// Those of the following rows are `stride` apart.
  [[nodiscard]] const float* of(size_t row, size_t layer) const {
    return embeddings_ + row * stride() + layer * width_;
  }
  [[nodiscard]] size_t stride() const { return spec_.layer_embedding_size(); }

 private:
  const ModelSpec& spec_;
  Backend& backend_;
  size_t width_;
  Matmul matmul_;
  float* embeddings_;
  float* looked_up_;  ///< A row for each thread.
};

}  // namespace lacuna
