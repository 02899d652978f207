#include "engine/model/embedding.h"

#include <cmath>
#include <numbers>

#include "formats/weights/codec.h"

namespace lacuna {

void embed(const ModelSpec& spec, const Weights& weights, Token token, float* residual) {
  decode(weights.embedding, static_cast<size_t>(token), 0, spec.hidden_size, residual);
  scale({residual, spec.hidden_size}, spec.embedding_scale);
}

LayerEmbeddings::LayerEmbeddings(const ModelSpec& spec, size_t max_rows, Backend& backend,
                                 Arena& arena)
    : spec_(spec),
      backend_(backend),
      width_(spec.layers.front().per_layer_width),
      matmul_(width_ == 0 ? 0 : max_rows, spec.hidden_size, backend, arena),
      embeddings_(arena.take<float>(uint64_t{max_rows} * stride())),
      looked_up_(arena.take<float>(uint64_t{backend.pool.size()} * stride())) {}

/// Each is the sum of a row of a table and a normalized projection of the usual embedding.
void LayerEmbeddings::compute(const Weights& weights, Tokens tokens, const float* residual) {
  if (width_ == 0) return;
  matmul_.multiply(residual, tokens.size(), {{weights.layer_embedding_projection, embeddings_}});
  backend_.pool.for_ranges(tokens.size(), 1, [&](size_t begin, size_t end, size_t thread) {
    const std::span looked_up(looked_up_ + thread * stride(), stride());
    for (size_t row = begin; row < end; ++row) {
      const std::span sum(embeddings_ + row * stride(), stride());
      scale(sum, 1 / std::sqrt(static_cast<float>(spec_.hidden_size)));
      for (size_t first = 0; first < sum.size(); first += width_) {
        backend_.kernels.rms_norm(&sum[first], weights.layer_embedding_norm.data(),
                                  spec_.final_norm_epsilon, width_, &sum[first]);
      }
      decode(weights.layer_embedding, static_cast<size_t>(tokens[row]), 0, looked_up.size(),
             looked_up.data());
      scale(looked_up, std::sqrt(static_cast<float>(width_)));
      backend_.kernels.add(sum.data(), looked_up.data(), sum.size());
      scale(sum, 1 / std::numbers::sqrt2_v<float>);
    }
  });
}

}  // namespace lacuna
