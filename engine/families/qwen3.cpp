// LLaMA with a norm on each head's query and key.
#include "engine/families/llama_keys.h"

namespace lacuna {

ModelSpec read_qwen3(ConfigReader& config) {
  ModelSpec spec = read_llama_keys(config, {.context = 32768, .kv_heads = 32});
  for (LayerSpec& layer : spec.layers) layer.attention.has_qk_norm = true;
  read_late_windows(config, spec);
  return spec;
}

}  // namespace lacuna
