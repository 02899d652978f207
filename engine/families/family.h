#pragma once

#include <array>
#include <string_view>

namespace lacuna {

/// Which layers have a sliding window when the config gives one, but no `layer_types`.
enum class WindowRule {
  never,
  all_layers,
  late_layers,      ///< If `use_sliding_window`: from `max_window_layers` on.
  unrotated_layers  ///< If `use_sliding_window`: those without rotary embedding.
};

/// How a `model_type` of transformers departs from LLaMA, and its defaults.
struct Family {
  std::string_view name;
  WindowRule window_rule = WindowRule::never;
  bool has_qkv_bias = false;
  bool has_qk_norm = false;
  bool skips_rotary_layers = false;
  bool ties_by_default = false;
  double default_rope_theta = 10000;
};

inline constexpr std::array<Family, 5> kFamilies{{
    {.name = "llama"},
    {.name = "mistral", .window_rule = WindowRule::all_layers},
    {.name = "qwen2", .window_rule = WindowRule::late_layers, .has_qkv_bias = true},
    {.name = "qwen3", .window_rule = WindowRule::late_layers, .has_qk_norm = true},
    {.name = "smollm3",
     .window_rule = WindowRule::unrotated_layers,
     .skips_rotary_layers = true,
     .ties_by_default = true,
     .default_rope_theta = 2e6},
}};

}  // namespace lacuna
