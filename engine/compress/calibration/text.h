#pragma once

#include "engine/compress/plan.h"
#include "engine/evaluate/evaluation.h"

namespace lacuna {

/// The last chunks of a calibration text only judge the result. The model writes them, since a
/// given text that is narrow would flatter it.
constexpr size_t kHeldBackChunks = 4;

/// Chunks as long as the machine's context: from `given` if there is one, and written by the model
/// where that is too short or repeats itself. `codec` is null for a model without a tokenizer.
Chunks make_calibration_text(const LoadedModel& model, const TextCodec* codec,
                             const InstanceOptions& machine,
                             const std::optional<std::string>& given,
                             const CalibrationOptions& options, const Reporter& reporter);

}  // namespace lacuna
