#pragma once

#include "engine/layers/batch.h"
#include "engine/layers/rope_spec.h"

namespace lacuna {

struct RotaryShape {
  RopeSpec rope;
  size_t head_dim;
  bool operator==(const RotaryShape&) const = default;
};

/// The angles of rotary embedding for the rows of a batch. Layers with the same settings share
/// them.
class Rotary {
 public:
  /// The context chooses LongRoPE's factors, since keys in a cache cannot change theirs.
  Rotary(const RotaryShape& shape, BatchLimits limits, Arena& arena);

  [[nodiscard]] size_t pairs() const { return frequencies_.size(); }

  /// A cosine for each pair, then as many sines. They are computed unless the row had this position
  /// the last time. Threads may ask for different rows at once.
  const float* turns(size_t row, size_t position);

 private:
  float amplitude_;
  std::vector<float> frequencies_;
  float* turns_;
  std::vector<size_t> positions_;
};

}  // namespace lacuna
