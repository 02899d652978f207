#pragma once

#include <algorithm>
#include <span>

#include "engine/cache/kv_cache.h"
#include "engine/model/weights.h"

namespace lacuna {

/// Where one token of a batch stands. The tokens of one sequence come in their order.
struct Row {
  const KvCache* cache;  ///< Of its sequence.
  size_t position;
  float* state;     ///< That of its sequence's recurrent layers. Position 0 clears it.
  float* snapshot;  ///< Unless it is null, this gets the state as the token leaves it.
};

/// Tokens of any number of sequences, on their way through the layers together.
struct Batch {
  float* residual;  ///< [rows][hidden], changed in place.
  std::span<const Row> rows;
  size_t first_wanted = 0;  ///< Earlier rows only leave their trace in the cache or the state.

  [[nodiscard]] size_t wanted() const { return rows.size() - first_wanted; }
};

struct BatchLimits {
  size_t rows;
  size_t context;
};

struct Layer {
  const LayerSpec& spec;
  const LayerWeights& weights;
  size_t cache_layer = 0;   ///< Which part of each row's cache is this layer's.
  size_t state_offset = 0;  ///< Where its part of each row's state starts.
};

/// The most that `size(layer)` gives. Scratch memory must serve every layer.
template <class Size>
size_t most_of_any_layer(const ModelSpec& spec, const Size& size) {
  size_t most = 0;
  for (const LayerSpec& layer : spec.layers) most = std::max<size_t>(most, size(layer));
  return most;
}

/// Scratch memory of [rows][width(layer)].
template <class Width>
float* take_rows(const ModelSpec& spec, BatchLimits limits, Arena& arena, const Width& width) {
  return arena.take<float>(uint64_t{limits.rows} * most_of_any_layer(spec, width));
}

inline void scale(std::span<float> numbers, float factor) {
  if (factor == 1) return;
  for (float& number : numbers) number *= factor;
}

}  // namespace lacuna
