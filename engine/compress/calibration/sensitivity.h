#pragma once

#include "engine/evaluate/evaluation.h"

namespace lacuna {

/// For each of `projections_of` a layer, whether it is to be pruned.
using PrunedParts = std::vector<bool>;

/// For each layer, the parts to prune so that about `fraction` of the projections' weights are
/// sparse: those whose pruning alone moves the model's predictions least, for their size.
std::vector<PrunedParts> choose_pruned_parts(const LoadedModel& model, const Chunks& chunks,
                                             Pattern pattern, double fraction, Backend& backend,
                                             const Reporter& reporter);

}  // namespace lacuna
