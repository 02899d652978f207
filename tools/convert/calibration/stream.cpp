#include "tools/convert/calibration/stream.h"

#include "formats/codec.h"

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

Stream::Snapshot Stream::look(const LayerWeights& weights, size_t chunk,
                              std::optional<Stage> stage) {
  Snapshot snapshot{.input = {}, .residual = residuals_[chunk]};
  const Index tokens = snapshot.residual.rows();
  const size_t width = stage == Stage::output ? config_.query_size()
                       : stage == Stage::down ? config_.feed_forward_size
                                              : config_.hidden_size;
  block_.run(weights, config_.layers[layer_], cache_.layer(0),
             {snapshot.residual.data(), 0, static_cast<size_t>(tokens)},
             [&](Stage reached, const float* input) {
               if (reached != stage) return true;
               snapshot.input = Matrix::Map(input, tokens, static_cast<Index>(width));
               return false;
             });
  return snapshot;
}

void Stream::advance(const LayerWeights& weights) {
  for (size_t chunk = 0; chunk < chunks(); ++chunk) {
    residuals_[chunk] = look(weights, chunk, std::nullopt).residual;
  }
  ++layer_;
}

}  // namespace lacuna
