#pragma once

#include "engine/compress/quick/feedback.h"
#include "formats/weights/packed_tensor.h"

namespace lacuna {

struct Rounding {
  /// Each costs as much as the rounding itself.
  size_t scale_tries = 0;
  /// Multiplies the step between levels, for a probe that wants a large error.
  float coarseness = 1;
};

/// For the method `calibrated`, whose other steps take far longer.
constexpr Rounding kThoroughRounding{.scale_tries = 16};

/// Rotates finite weights, and rounds them to a rotated type.
PackedTensor round_rotated(const Tensor& weights, Dtype dtype, const Vector& factors,
                           const Feedback& feedback, Backend& backend, Rounding rounding = {});

}  // namespace lacuna
