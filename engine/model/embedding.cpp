#include "engine/model/embedding.h"

#include <cmath>
#include <numbers>

#include "formats/weights/codec.h"

namespace lacuna {

void embed(const Kernels& kernels, const DecoderSpec& spec, const Tensor& embedding, Token token,
           float* residual) {
  decode(embedding, static_cast<size_t>(token), 0, spec.hidden_size, residual);
  scale(kernels, {residual, spec.hidden_size}, spec.embedding_scale);
}

PerLayerTable::PerLayerTable(const DecoderSpec& spec, PartBuilder& builder) {
  static constexpr TensorName kTable{"model.embed_tokens_per_layer", "per_layer_token_embd"};
  static constexpr TensorName kProjection{"model.per_layer_model_projection",
                                          "per_layer_model_proj"};
  static constexpr TensorName kNorm{"model.per_layer_projection_norm", "per_layer_proj_norm"};
  const size_t size = spec.layer_embedding_size();
  table_ = builder.matrix(kTable, Role::layer_embedding, spec.layer_embedding_rows, size);
  builder.begin_input(spec.hidden_size);
  projection_ = builder.projection(kProjection, size);
  norm_ = builder.norm(kNorm, size / spec.layers.size());
  looked_up_ = builder.scratch(size);
}

void PerLayerTable::look_up(LayerContext& context, Tokens tokens, const float* residual,
                            float* embeddings) const {
  if (!norm_) return;
  const size_t size = table_.cols;
  context.matmul.multiply(residual, tokens.size(), {{projection_, embeddings}});
  context.pool.for_each(tokens.size(), [&](size_t row) {
    const std::span sum(embeddings + row * size, size);
    scale(context.kernels, sum, 1 / std::sqrt(static_cast<float>(projection_.weights.cols)));
    for (size_t first = 0; first < size; first += norm_.size) {
      norm_.apply(context.kernels, &sum[first], &sum[first]);
    }
    float* looked_up = context[looked_up_] + row * size;
    decode(table_, static_cast<size_t>(tokens[row]), 0, size, looked_up);
    scale(context.kernels, {looked_up, size}, std::sqrt(static_cast<float>(norm_.size)));
    context.kernels.add(sum.data(), looked_up, size);
    scale(context.kernels, sum, 1 / std::numbers::sqrt2_v<float>);
  });
}

}  // namespace lacuna
