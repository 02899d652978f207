#pragma once

#include "engine/compress/calibration/parts.h"
#include "engine/compress/calibration/residual_stream.h"
#include "engine/compress/plan.h"
#include "formats/tbm/writer.h"
#include "tools/cli/terminal.h"

namespace lacuna {

struct LayerTask {
  const ModelConfig& config;
  const Recipe& recipe;
  size_t layer;
  const LayerWeights& original;
  PrunedParts pruned;
  Stream& dense;       ///< The text, as the original model brings it to this layer.
  Stream& compressed;  ///< As the layers that are already fitted bring it.
  Processor processor;
  Progress& progress;  ///< Advances by 1.
};

/// Fits each projection in turn, from the compressed model's inputs to the dense model's outputs,
/// so that it also mends the errors of all before it. Writes the tensors that have changed, and
/// passes both streams through the layer.
void fit_layer(const LayerTask& task, TbmWriter& writer);

}  // namespace lacuna
