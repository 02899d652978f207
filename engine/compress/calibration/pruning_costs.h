#pragma once

#include "engine/compress/evaluation.h"
#include "engine/compress/plan.h"

namespace lacuna {

/// For each projection, how far the model's predictions move if it alone is pruned.
Sensitivities measure_pruning_costs(Job& job, const Chunks& chunks);

}  // namespace lacuna
