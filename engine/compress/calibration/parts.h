#pragma once

#include <array>

#include "engine/model/layer.h"

namespace lacuna {

/// A projection of a layer.
struct Part {
  const char* name;
  Projection LayerWeights::*member;
  Stage stage;

  [[nodiscard]] std::string tensor_name(size_t layer, const char* suffix = ".weight") const {
    return layer_tensor_name(layer, name) + suffix;
  }
};

inline constexpr std::array<Part, 7> kParts{{
    {"self_attn.q_proj", &LayerWeights::query, Stage::query_key_value},
    {"self_attn.k_proj", &LayerWeights::key, Stage::query_key_value},
    {"self_attn.v_proj", &LayerWeights::value, Stage::query_key_value},
    {"self_attn.o_proj", &LayerWeights::output, Stage::output},
    {"mlp.gate_proj", &LayerWeights::gate, Stage::gate_up},
    {"mlp.up_proj", &LayerWeights::up, Stage::gate_up},
    {"mlp.down_proj", &LayerWeights::down, Stage::down},
}};

/// Which parts of a layer are to be pruned.
using PrunedParts = std::array<bool, kParts.size()>;

}  // namespace lacuna
