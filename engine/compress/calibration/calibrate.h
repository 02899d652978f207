#pragma once

#include "engine/compress/convert.h"
#include "engine/evaluate/evaluation.h"

namespace lacuna {

/// Fits the projections to the recipe, layer by layer, and writes the model. Finished layers wait
/// in `output`.work, so that the same call continues after an interruption. Returns its scores
/// against the original on text that was held back, if it can be read again.
std::optional<Scores> write_calibrated_model(const LoadedModel& model, const TextFiles& text,
                                             const Recipe& recipe, InstanceOptions options,
                                             const std::filesystem::path& output,
                                             const Reporter& reporter);

}  // namespace lacuna
