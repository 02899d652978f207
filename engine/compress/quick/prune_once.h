#pragma once

#include "engine/compress/quick/feedback.h"

namespace lacuna {

/// Prunes in one sweep, as SparseGPT does: each group drops the weights that cost least, and the
/// columns before it make up for them. The feedback is for the weights' own basis.
Matrix prune_once(const Tensor& weights, Pattern pattern, const Feedback& feedback,
                  Backend& backend);

}  // namespace lacuna
