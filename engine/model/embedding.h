// The first step of a model: from tokens to vectors.
#pragma once

#include "engine/model/spec.h"

namespace lacuna {

/// Writes one token's residual.
void embed(const Kernels& kernels, const DecoderSpec& spec, const Tensor& embedding, Token token,
           float* residual);

/// The source of a token's per-layer embeddings, as in Gemma 4. With x as its usual embedding, they
/// are (norm(projection(x) / sqrt(hidden_size)) + table[token] x sqrt(width)) / sqrt(2).
class PerLayerTable {
 public:
  PerLayerTable() = default;
  PerLayerTable(const DecoderSpec& spec, PartBuilder& builder);

  /// `residual` is what `embed` gave for the tokens. Does nothing in a model without such a table.
  void look_up(LayerContext& context, Tokens tokens, const float* residual,
               float* embeddings) const;
  [[nodiscard]] uint64_t active_bytes() const { return projection_.bytes(); }

 private:
  Tensor table_;
  Projection projection_;
  RmsNorm norm_;
  Scratch looked_up_;
};

}  // namespace lacuna
