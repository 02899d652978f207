#pragma once

#include <vector>

#include "engine/compress/matrix.h"

namespace lacuna {

/// A full correction fits the calibration text better, and other text worse.
struct Correction {
  float ridge;
  float share;
};

/// What a projection's input is like. With e = (weights - ideal) scaled by `spread`, the squared
/// error of a row's outputs is e x correlation x transpose(e).
struct InputStatistics {
  Matrix correlation;  ///< Damped, so that it has an inverse.
  Vector spread;
  Vector pull;  ///< What the damping added to the diagonal.

  /// `products` is transpose(X) x X.
  explicit InputStatistics(Matrix products);

  /// Weights most of the way to those that best give some outputs Y, where `wanted` is
  /// transpose(Y) x X. In directions that the inputs never take, they stay the original ones.
  [[nodiscard]] Matrix ideal_weights(const Matrix& wanted, const Matrix& original,
                                     Correction correction, Backend& backend) const;

  /// transpose(X) x X for the error feedback of rotated weights, which needs more damping.
  [[nodiscard]] Matrix moments() const;

  void reorder(const std::vector<Index>& order);
};

}  // namespace lacuna
