#pragma once

#include <span>

#include "engine/cache/sequence.h"
#include "kernels/kernels.h"

namespace lacuna {

/// Tokens of any number of sequences, on their way through the layers together.
struct Batch {
  std::span<const Row> rows;
  float* residual;  ///< [rows][hidden_size], changed in place.
  size_t hidden_size;
  size_t first_wanted = 0;  ///< Earlier rows only leave their trace in the cache or the state.
  const float* per_layer_embeddings = nullptr;  ///< [rows][per_layer_stride]
  size_t per_layer_stride = 0;

  [[nodiscard]] size_t wanted() const { return rows.size() - first_wanted; }
  [[nodiscard]] Batch only_wanted() const {
    return {rows.subspan(first_wanted),
            residual + first_wanted * hidden_size,
            hidden_size,
            0,
            per_layer_embeddings + first_wanted * per_layer_stride,
            per_layer_stride};
  }
};

struct BatchLimits {
  size_t rows;
  size_t context;
};

inline void scale(const Kernels& kernels, std::span<float> numbers, float factor) {
  if (factor != 1) kernels.scale(numbers.data(), factor, numbers.size());
}

/// For numbers that lie far from the last ones, where the CPU would not look.
/// Unless it is inlined, GCC takes this for a function without an effect.
[[gnu::always_inline]] inline void prefetch(const float* numbers, size_t count) {
  constexpr size_t kFloatsInCacheLine = 16;
  for (size_t at = 0; at < count; at += kFloatsInCacheLine) __builtin_prefetch(numbers + at);
}

}  // namespace lacuna
