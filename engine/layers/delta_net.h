#pragma once

#include "engine/layers/convolution.h"

namespace lacuna {

/// Gated DeltaNet (Yang et al., 2024), a linear attention. Queries, keys and values come from a
/// convolution. Each value head has a matrix S, and for each token
///   S = alpha S + k (beta (v - alpha k^T S))^T, and the output is q^T S.
struct DeltaNetSpec {
  size_t key_heads = 0;
  size_t value_heads = 0;
  size_t key_dim = 0;
  size_t value_dim = 0;
  size_t taps = 0;
  bool cycles_key_heads = false;  ///< As in GGUF. Else neighbouring value heads share a key head.

  bool operator==(const DeltaNetSpec&) const = default;
  [[nodiscard]] auto fields() const {
    return std::tie(key_heads, value_heads, key_dim, value_dim, taps, cycles_key_heads);
  }
  [[nodiscard]] std::unique_ptr<Part> build(PartBuilder& builder) const;
};

}  // namespace lacuna
