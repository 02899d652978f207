// A conversion as a whole. Most run the model, to learn what its weights need.
#pragma once

#include "engine/compress/evaluation.h"
#include "engine/compress/plan.h"

namespace lacuna {

/// Writes the model by a recipe. One that has a size, or that runs the model to prune or calibrate,
/// keeps its finished steps in `output`.work, so that the same call continues after an
/// interruption. It also returns scores against the original on text that was held back, if the
/// file can be read again.
std::optional<Scores> compress(Checkpoint checkpoint, const TextFiles& text, const Recipe& recipe,
                               const InstanceOptions& machine, const std::filesystem::path& output,
                               const Reporter& reporter);

struct Forecast {
  Plan plan;
  uint64_t file_bytes;
  uint64_t working_bytes;  ///< About the most private memory that the conversion takes.
};

/// What `compress` would do. It measures what the plan needs, and writes nothing.
Forecast forecast(Checkpoint checkpoint, const TextFiles& text, const Recipe& recipe,
                  const InstanceOptions& machine, const Reporter& reporter);

}  // namespace lacuna
