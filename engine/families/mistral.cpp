// LLaMA with a sliding window in every layer.
#include "engine/families/llama_keys.h"

namespace lacuna {

ModelSpec read_mistral(ConfigReader& config) {
  ModelSpec spec = read_llama_keys(config, {.context = 131072, .kv_heads = 8});
  read_common_window(config, 4096, spec);
  return spec;
}

}  // namespace lacuna
