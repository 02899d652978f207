#pragma once

#include "engine/model/spec.h"
#include "engine/runtime/arena.h"

namespace lacuna {

/// The angles of rotary embedding for the rows of a batch. Layers with the same settings share
/// them.
class Rotary {
 public:
  Rotary(const AttentionSpec& spec, size_t rows, Arena& arena);

  [[nodiscard]] bool serves(const AttentionSpec& spec) const {
    return spec.rope == rope_ && spec.head_dim == 2 * frequencies_.size();
  }

  /// head_dim / 2 cosines, then as many sines. They are computed unless the row had this position
  /// the last time. Threads may ask for different rows at once.
  const float* turns(size_t row, size_t position);

 private:
  RopeSpec rope_;
  std::vector<float> frequencies_;
  float* turns_;
  std::vector<size_t> positions_;
};

}  // namespace lacuna
