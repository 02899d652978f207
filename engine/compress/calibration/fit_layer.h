#pragma once

#include "engine/compress/calibration/residual_stream.h"
#include "engine/compress/plan.h"
#include "formats/tbm/writer.h"

namespace lacuna {

struct LayerTask {
  const LoadedModel& model;
  const Recipe& recipe;
  const Plan& plan;
  size_t layer;
  ResidualStream& dense;       ///< The text, as the original model brings it to this layer.
  ResidualStream& compressed;  ///< As the layers that are already fitted bring it.
  Backend& backend;
  Progress& progress;  ///< Advances by 1.
};

/// Throws for a layer that is not the function which `fit_layer` fits.
void expect_fittable(const ModelSpec& spec);

/// Fits each projection in turn, from the compressed model's inputs to the dense model's outputs,
/// so that it also mends the errors of all before it. Writes the tensors that have changed, and
/// passes both streams through the layer.
void fit_layer(const LayerTask& task, TbmWriter& writer);

}  // namespace lacuna
