// LLaMA 1 to 3, TinyLlama, SmolLM2 and SmolVLM's text model.
#include "engine/families/llama_keys.h"

namespace lacuna {

ModelSpec read_llama(ConfigReader& config) {
  config.assume_if_nested(R"({"hidden_size": 4096, "intermediate_size": 11008,
      "num_hidden_layers": 32, "num_attention_heads": 32, "vocab_size": 32000})");
  return read_llama_keys(config);
}

}  // namespace lacuna
