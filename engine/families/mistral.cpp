// LLaMA with a sliding window in every layer.
#include "engine/families/llama_keys.h"

namespace lacuna {

ModelSpec read_mistral(ConfigReader& config) {
  config.assume_if_nested(R"({"hidden_size": 4096, "intermediate_size": 14336,
      "num_hidden_layers": 32, "num_attention_heads": 32, "vocab_size": 32000})");
  ModelSpec spec = read_llama_keys(config, {.context = 131072, .kv_heads = 8});
  read_common_window(config, 4096, spec);
  return spec;
}

}  // namespace lacuna
