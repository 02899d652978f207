#pragma once

#include <vector>

#include "kernels/kernels.h"

namespace lacuna {

/// y = weights * x / sqrt(mean(x^2) + epsilon) (Zhang and Sennrich, 2019)
struct RmsNorm {
  size_t size = 0;  ///< 0 where a model has no such norm.
  float epsilon = 0;
  std::vector<float> weights = {};  ///< None are all ones.

  explicit operator bool() const { return size != 0; }
  /// `y` may be `x`.
  void apply(const Kernels& kernels, const float* x, float* y) const {
    kernels.rms_norm(x, weights.empty() ? nullptr : weights.data(), epsilon, size, y);
  }
};

}  // namespace lacuna
