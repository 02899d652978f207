#pragma once

#include "engine/compress/convert.h"
#include "engine/model/sequence.h"

namespace lacuna {

/// Fits the projections to the recipe, layer by layer, writes the model, and reports its quality.
/// Finished layers wait in `output`.work, so that the same call continues after an interruption.
void write_calibrated_model(const LoadedModel& model, const TextFiles& text, const Recipe& recipe,
                            SequenceOptions options, const std::filesystem::path& output);

}  // namespace lacuna
