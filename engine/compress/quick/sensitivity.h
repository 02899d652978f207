#pragma once

#include "engine/compress/plan.h"
#include "engine/compress/probe.h"

namespace lacuna {

/// Gives a tensor with a large error, which is the same part of the weights for every tensor.
using Coarsen = std::function<PackedTensor(const ModelTensor& tensor)>;

/// A probe of each tensor would leave time for only a few words, and rare words matter most. So
/// each half of a layer is probed as a whole. Its result is divided among its tensors as probes of
/// their *kinds* say, such as the key projections of several layers together.
Sensitivities measure_sensitivities(const Job& job, Probe& probe, const Coarsen& coarsen);

}  // namespace lacuna
