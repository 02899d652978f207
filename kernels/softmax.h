#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/kernels.h"

namespace lacuna {

/// The softmax of one row of logits.
class Distribution {
 public:
  explicit Distribution(std::span<const float> logits)
      : Distribution(logits, std::ranges::max_element(logits) - logits.begin(),
                     portable::kKernels) {}
  /// `top` is the token with the highest logit.
  Distribution(std::span<const float> logits, size_t top, const Kernels& kernels)
      : logits_(logits),
        top_(top),
        log_sum_(logits[top] +
                 std::log(kernels.sum_exponentials(logits.data(), logits.size(), logits[top], 1))) {
  }

  [[nodiscard]] size_t top() const { return top_; }
  [[nodiscard]] double log_probability(size_t token) const { return logits_[token] - log_sum_; }

  [[nodiscard]] double divergence_of(const Distribution& other) const {
    double sum = 0;
    for (size_t token = 0; token < logits_.size(); ++token) {
      const double own = log_probability(token);
      sum += std::exp(static_cast<float>(own)) * (own - other.log_probability(token));
    }
    return sum;
  }

 private:
  std::span<const float> logits_;
  size_t top_;
  double log_sum_;
};

}  // namespace lacuna
