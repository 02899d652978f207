// The text on which a model is measured.
#pragma once

#include "engine/compress/calibration_sampler.h"

namespace lacuna {

/// At most `count` chunks of a text, in a random order, without those that repeat others. The
/// sampler completes a text that is shorter than one. It warns if that gives less than `count`.
Chunks take_given_text(const std::string& text, const Tokenizer& tokenizer,
                       CalibrationSampler& sampler, size_t count, uint64_t seed, const Warn& warn);

}  // namespace lacuna
