// The keys that most families share with LLaMA. A family's reader starts from these.
#pragma once

#include <functional>

#include "engine/families/config_reader.h"

namespace lacuna {

/// What transformers' config class of a family takes for a missing key.
struct LlamaDefaults {
  size_t context = 2048;
  size_t kv_heads = 0;  ///< 0: as many as there are heads.
  bool ties_embeddings = false;
  double rope_theta = 10000;
};

/// Layers that are all alike: full attention with rotary embedding, then SwiGLU.
ModelSpec read_llama_keys(ConfigReader& config, LlamaDefaults defaults = {});

struct WindowDefaults {
  bool is_on;
  size_t size;                               ///< Without `sliding_window`.
  std::function<bool(size_t layer)> slides;  ///< Without `layer_types`.
};

/// Gives some layers a sliding window.
void read_windows(ConfigReader& config, const WindowDefaults& defaults, ModelSpec& spec);

/// Qwen's rule: if `use_sliding_window`, the layers from `max_window_layers` on.
void read_late_windows(ConfigReader& config, ModelSpec& spec);

}  // namespace lacuna
