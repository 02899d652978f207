#pragma once

#include "engine/compress/evaluation.h"
#include "engine/compress/matrix.h"
#include "engine/layers/layer.h"
#include "engine/model/embedding.h"

namespace lacuna {

/// The calibration text on its way through one model, half a layer at a time. It runs the same
/// DecoderLayer as inference does, on whichever weights it is given.
class ResidualStream {
 public:
  ResidualStream(const LoadedModel& model, const Chunks& chunks, Backend& backend);

  [[nodiscard]] size_t chunks() const { return residuals_.size(); }
  [[nodiscard]] size_t tokens() const { return chunks() * static_cast<size_t>(residual(0).rows()); }
  [[nodiscard]] const Matrix& residual(size_t chunk) const { return residuals_[chunk]; }

  /// What the projections of `stage` would be given. It must be in the next half.
  Matrix input(const LayerWeights& weights, size_t chunk, Stage stage);
  void pass_half(const LayerWeights& weights);
  void pass_layer(const LayerWeights& weights);

 private:
  /// For one layer, and one chunk at a time.
  struct Cache {
    Cache(const LayerSpec& layer, size_t length);
    Arena arena;
    KvCache cache;
    float* state;
    std::vector<Row> rows;
  };

  [[nodiscard]] size_t layer() const { return halves_passed_ / 2; }
  void run_half(const LayerWeights& weights, Matrix& residual, const Observer& observer);

  const ModelSpec& spec_;
  Arena arena_;
  DecoderLayer decoder_;
  std::optional<Cache> cache_;
  std::vector<Matrix> residuals_;
  size_t halves_passed_ = 0;
};

}  // namespace lacuna
