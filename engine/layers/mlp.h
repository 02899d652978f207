#pragma once

#include "engine/layers/part.h"

namespace lacuna {

/// down(activation(gate(x)) * up(x)), such as SwiGLU (Shazeer, 2020).
struct MlpSpec {
  static constexpr TensorName kGate{"mlp.gate_proj", "ffn_gate"};
  static constexpr TensorName kUp{"mlp.up_proj", "ffn_up"};
  static constexpr TensorName kGateUp{"mlp.gate_up_proj", ""};
  static constexpr TensorName kDown{"mlp.down_proj", "ffn_down"};

  size_t width = 0;
  bool has_bias = false;
  Activation activation = Activation::silu;

  bool operator==(const MlpSpec&) const = default;
  [[nodiscard]] auto fields() const { return std::tie(width, has_bias, activation); }
  [[nodiscard]] std::unique_ptr<Part> build(PartBuilder& builder) const;
};

}  // namespace lacuna
