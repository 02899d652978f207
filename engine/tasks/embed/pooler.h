#pragma once

#include <cstddef>
#include <vector>

#include "engine/load/pooling.h"

namespace lacuna {

/// Pools hidden states as they come. It takes them one by one and in their order, so the result
/// does not depend on how a text is cut into passes.
class Pooler {
 public:
  Pooler(std::vector<Pooling> poolings, size_t width);

  /// `position` counts from the start of the text.
  void add(const float* state, size_t position);
  /// The first so many numbers of the joined vectors, scaled to unit length.
  [[nodiscard]] std::vector<float> finish(size_t dimensions, bool normalizes = true) const;

 private:
  [[nodiscard]] double divisor(Pooling pooling) const;

  std::vector<Pooling> poolings_;
  size_t width_;
  std::vector<double> pooled_;  ///< [poolings][width]
  double count_ = 0;
  double total_weight_ = 0;
};

}  // namespace lacuna
