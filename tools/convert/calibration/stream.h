#pragma once

#include "engine/model/block.h"
#include "tools/convert/calibration/matrix.h"
#include "tools/convert/evaluation.h"

namespace lacuna {

/// The calibration text on its way through the layers of one model.
class Stream {
 public:
  /// What a layer has made of one chunk by the time it reaches a stage.
  struct Snapshot {
    Matrix input;  ///< Of the stage's projections.
    Matrix residual;
  };

  Stream(const ModelConfig& config, const Tensor& embedding, const Chunks& chunks,
         Processor processor);

  [[nodiscard]] size_t chunks() const { return residuals_.size(); }

  /// With no stage, the layer's output, and no input.
  Snapshot look(const LayerWeights& weights, size_t chunk, std::optional<Stage> stage);
  /// Passes through the layer, to the next.
  void advance(const LayerWeights& weights);

 private:
  const ModelConfig& config_;
  Block block_;
  KvCache cache_;
  std::vector<Matrix> residuals_;
  size_t layer_ = 0;
};

}  // namespace lacuna
