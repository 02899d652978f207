#include "engine/tasks/embed/pooler.h"

#include <algorithm>
#include <cmath>

namespace lacuna {

Pooler::Pooler(std::vector<Pooling> poolings, size_t width)
    : poolings_(std::move(poolings)), width_(width), pooled_(poolings_.size() * width) {}

void Pooler::add(const float* state, size_t position) {
  const auto weight = static_cast<double>(position + 1);
  double* pooled = pooled_.data();
  for (const Pooling pooling : poolings_) {
    const double factor = pooling == Pooling::weighted_mean ? weight : 1;
    for (size_t i = 0; i < width_; ++i) {
      const double number = factor * static_cast<double>(state[i]);
      if (count_ == 0 || pooling == Pooling::last) {
        pooled[i] = number;
      } else if (pooling == Pooling::max) {
        pooled[i] = std::max(pooled[i], number);
      } else if (pooling != Pooling::first) {
        pooled[i] += number;
      }
    }
    pooled += width_;
  }
  ++count_;
  total_weight_ += weight;
}

double Pooler::divisor(Pooling pooling) const {
  return pooling == Pooling::mean               ? count_
         : pooling == Pooling::mean_sqrt_length ? std::sqrt(count_)
         : pooling == Pooling::weighted_mean    ? total_weight_
                                                : 1;
}

std::vector<float> Pooler::finish(size_t dimensions, bool normalizes) const {
  const auto number = [this](size_t i) { return pooled_[i] / divisor(poolings_[i / width_]); };
  double squares = 0;
  for (size_t i = 0; i < dimensions; ++i) squares += number(i) * number(i);
  // As in PyTorch, a vector of zeros stays one.
  const double length = normalizes ? std::max(std::sqrt(squares), 1e-12) : 1;
  std::vector<float> embedding(dimensions);
  for (size_t i = 0; i < dimensions; ++i) embedding[i] = static_cast<float>(number(i) / length);
  return embedding;
}

}  // namespace lacuna
