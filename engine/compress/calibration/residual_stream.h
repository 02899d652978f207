#pragma once

#include "engine/compress/calibration/matrix.h"
#include "engine/evaluate/evaluation.h"
#include "engine/model/layer.h"

namespace lacuna {

/// The calibration text on its way through one model, half a layer at a time.
class Stream {
 public:
  Stream(const ModelConfig& config, const Tensor& embedding, const Chunks& chunks,
         Processor processor);

  [[nodiscard]] size_t chunks() const { return residuals_.size(); }
  [[nodiscard]] size_t tokens() const { return chunks() * static_cast<size_t>(residual(0).rows()); }
  [[nodiscard]] const Matrix& residual(size_t chunk) const { return residuals_[chunk]; }

  /// What the projections of `stage` would be given. It must be in the next half.
  Matrix input(const LayerWeights& weights, size_t chunk, Stage stage);
  void pass_half(const LayerWeights& weights);
  void pass_layer(const LayerWeights& weights);

 private:
  void run_half(const LayerWeights& weights, Matrix& residual, const Observer& observer);

  const ModelConfig& config_;
  Block block_;
  KvCache cache_;
  std::vector<Matrix> residuals_;
  size_t halves_passed_ = 0;
};

}  // namespace lacuna
