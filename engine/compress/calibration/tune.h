#pragma once

#include "engine/compress/matrix.h"

namespace lacuna {

struct TunedProjection {
  Matrix& weights;  ///< Its zeros stay.
  const std::vector<float>& bias;
  const Vector& input_spread;
};

/// A row for each token.
struct FeedForwardExamples {
  Matrix inputs;
  Matrix outputs;
  Vector emphasis;  ///< Scales a token's error.
  Activation activation = Activation::silu;
};

/// Adam on the three projections of a feed-forward network together, so that each makes up for the
/// others across the activation. Leaves them as they were unless the error falls.
void tune_feed_forward(TunedProjection gate, TunedProjection up, TunedProjection down,
                       const FeedForwardExamples& examples, size_t epochs, uint64_t seed,
                       Backend& backend);

}  // namespace lacuna
