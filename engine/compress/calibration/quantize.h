#pragma once

#include "engine/compress/calibration/objective.h"
#include "formats/weights/packed_tensor.h"

namespace lacuna {

/// Rounds finite weights to an unrotated encoding whose pattern they obey. For an integer type, the
/// error of each weight is fed forward to those not yet rounded (GPTQ), and then lowered a weight
/// at a time.
PackedTensor quantize(const Matrix& weights, Encoding encoding, bool keeps_zeros,
                      const InputStatistics& inputs, Backend& backend);

}  // namespace lacuna
