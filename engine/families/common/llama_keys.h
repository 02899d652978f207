// The keys that most families share with LLaMA. A family's reader starts from these.
#pragma once

#include <functional>

#include "engine/families/common/rope_keys.h"

namespace lacuna {

/// What transformers' config class of a family takes for a missing key.
struct LlamaDefaults {
  size_t context = 2048;
  size_t heads = 0;     ///< 0: the key must be there. So too for the vocabulary.
  size_t kv_heads = 0;  ///< 0: as many as there are heads.
  size_t head_dim = 0;  ///< 0: what the tensors show, or the hidden size over the heads.
  size_t vocabulary = 0;
  bool ties_embeddings = false;
  const char* epsilon_key = "rms_norm_eps";
  float epsilon = 1e-6F;
  const char* width_key = "intermediate_size";
  bool may_have_gelu = false;                         ///< If so, that is the default.
  std::optional<RopeDefaults> rope = RopeDefaults();  ///< None: the family reads that itself.
};

/// Layers that are all alike: full attention with rotary embedding, then a gated feed-forward.
ModelSpec read_llama_keys(ConfigReader& config, const LlamaDefaults& defaults = {});

constexpr std::string_view kFullAttention = "full_attention";
constexpr std::string_view kSlidingAttention = "sliding_attention";

/// For each layer, one of the `known` names. `usual` gives them if there is no `layer_types`.
std::vector<std::string_view> read_layer_types(
    ConfigReader& config, const ModelSpec& spec, std::initializer_list<std::string_view> known,
    const std::function<std::string_view(size_t layer)>& usual);

struct WindowDefaults {
  bool is_on;
  size_t size;                               ///< Without `sliding_window`.
  std::function<bool(size_t layer)> slides;  ///< Without `layer_types`.
};

/// Gives some layers a sliding window.
void read_windows(ConfigReader& config, const WindowDefaults& defaults, ModelSpec& spec);

/// Mistral's rule: every layer, if there is a `sliding_window`.
void read_common_window(ConfigReader& config, size_t usual_size, ModelSpec& spec);

/// Qwen's rule: if `use_sliding_window`, the layers from `max_window_layers` on.
void read_late_windows(ConfigReader& config, ModelSpec& spec);

}  // namespace lacuna
