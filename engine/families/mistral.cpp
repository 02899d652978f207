// LLaMA with a sliding window in every layer.
#include "engine/families/llama_keys.h"

namespace lacuna {

ModelSpec read_mistral(ConfigReader& config) {
  ModelSpec spec = read_llama_keys(config, {.context = 131072, .kv_heads = 8});
  read_windows(config, {.is_on = true, .size = 4096, .slides = [](size_t) { return true; }}, spec);
  return spec;
}

}  // namespace lacuna
