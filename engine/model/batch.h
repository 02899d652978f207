#pragma once

#include <algorithm>
#include <span>

#include "engine/model/kv_cache.h"

namespace lacuna {

/// Where one token of a batch stands.
struct Row {
  const KvCache* cache;  ///< Of its sequence.
  size_t position;
};

/// Tokens of any number of sequences, on their way through the layers together.
struct Batch {
  float* residual;  ///< [rows][hidden], changed in place.
  std::span<const Row> rows;
  size_t first_wanted = 0;  ///< Earlier rows only leave their keys and values in the cache.

  [[nodiscard]] size_t wanted() const { return rows.size() - first_wanted; }
};

struct BatchLimits {
  size_t rows;
  size_t context;
};

/// The most that `size(layer)` gives. Scratch memory must serve every layer.
template <class Size>
size_t most_of_any_layer(const ModelSpec& spec, const Size& size) {
  size_t most = 0;
  for (const LayerSpec& layer : spec.layers) most = std::max<size_t>(most, size(layer));
  return most;
}

}  // namespace lacuna
