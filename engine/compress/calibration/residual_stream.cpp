#include "engine/compress/calibration/residual_stream.h"

#include <algorithm>

namespace lacuna {

ResidualStream::Cache::Cache(const LayerSpec& layer, size_t length)
    : cache({&layer, 1}, {CacheType::fp16, length, length}, arena),
      state(arena.take<float>(layer.state_size())) {
  for (size_t position = 0; position < length; ++position)
    rows.push_back({&cache, position, state, nullptr});
}

ResidualStream::ResidualStream(const LoadedModel& model, const Chunks& chunks, Backend& backend)
    : spec_(model.spec()),
      decoder_(spec_, {.rows = chunks[0].size(), .context = chunks[0].size()}, backend, arena_) {
  for (const std::vector<Token>& chunk : chunks) {
    Matrix& residual = residuals_.emplace_back(chunk.size(), spec_.hidden_size);
    for (size_t i = 0; i < chunk.size(); ++i) {
      embed(spec_, model.weights(), chunk[i], row_of(residual, i).data());
    }
  }
}

Matrix ResidualStream::input(const LayerWeights& weights, size_t chunk, Stage stage) {
  const std::vector<ProjectionSpec> projections = projections_of(spec_, layer());
  const size_t width = std::ranges::find(projections, stage, &ProjectionSpec::stage)->cols;
  Matrix residual = residuals_[chunk];
  Matrix seen;
  run_half(weights, residual, [&](Stage reached, const float* input) {
    if (reached == stage) seen = Matrix::Map(input, residual.rows(), static_cast<Index>(width));
    return reached != stage;
  });
  return seen;
}

void ResidualStream::pass_half(const LayerWeights& weights) {
  for (Matrix& residual : residuals_) run_half(weights, residual, nullptr);
  if (++halves_passed_ % 2 == 0) cache_.reset();
}

void ResidualStream::pass_layer(const LayerWeights& weights) {
  pass_half(weights);
  pass_half(weights);
}

void ResidualStream::run_half(const LayerWeights& weights, Matrix& residual,
                              const Observer& observer) {
  const Layer current{spec_.layers[layer()], weights};
  if (!cache_) cache_.emplace(current.spec, static_cast<size_t>(residual.rows()));
  const Batch batch{residual.data(), cache_->rows};
  if (halves_passed_ % 2 == 0) return decoder_.run_mixer(current, batch, observer);
  decoder_.run_feed_forward(current, batch, observer);
}

}  // namespace lacuna
