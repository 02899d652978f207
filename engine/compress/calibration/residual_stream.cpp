#include "engine/compress/calibration/residual_stream.h"

#include "formats/weights/codec.h"

namespace lacuna {

Stream::Stream(const ModelConfig& config, const Tensor& embedding, const Chunks& chunks,
               Processor processor)
    : config_(config),
      block_(config, processor, {.batch = chunks[0].size(), .context = chunks[0].size()}),
      cache_(config, CacheType::fp16, 1, chunks[0].size()) {
  for (const std::vector<Token>& chunk : chunks) {
    Matrix& residual = residuals_.emplace_back(chunk.size(), config.hidden_size);
    for (size_t i = 0; i < chunk.size(); ++i) {
      decode(embedding, static_cast<size_t>(chunk[i]), 0, embedding.cols,
             row_of(residual, i).data());
    }
  }
}

Matrix Stream::input(const LayerWeights& weights, size_t chunk, Stage stage) {
  const size_t width = stage == Stage::output ? config_.query_size()
                       : stage == Stage::down ? config_.feed_forward_size
                                              : config_.hidden_size;
  Matrix residual = residuals_[chunk];
  Matrix seen;
  run_half(weights, residual, [&](Stage reached, const float* input) {
    if (reached == stage) seen = Matrix::Map(input, residual.rows(), static_cast<Index>(width));
    return reached != stage;
  });
  return seen;
}

void Stream::pass_half(const LayerWeights& weights) {
  for (Matrix& residual : residuals_) run_half(weights, residual, nullptr);
  ++halves_passed_;
}

void Stream::pass_layer(const LayerWeights& weights) {
  pass_half(weights);
  pass_half(weights);
}

void Stream::run_half(const LayerWeights& weights, Matrix& residual, const Observer& observer) {
  const Batch batch{residual.data(), 0, static_cast<size_t>(residual.rows())};
  if (halves_passed_ % 2 == 1) return block_.run_feed_forward(weights, batch, observer);
  block_.run_attention(weights, config_.layers[halves_passed_ / 2], cache_.layer(0), batch,
                       observer);
}

}  // namespace lacuna
