// LLaMA with a sliding window in every layer. In GGUF, its architecture is llama.
#include "engine/families/common/llama_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

ModelSpec read_mistral(ConfigReader& config) {
  config.assume_if_nested(R"({"hidden_size": 4096, "intermediate_size": 14336,
      "num_hidden_layers": 32, "num_attention_heads": 32, "vocab_size": 32000})");
  ModelSpec spec = read_llama_keys(config, {.context = 131072, .kv_heads = 8});
  read_common_window(config, 4096, spec);
  return spec;
}

}  // namespace

Family mistral_family() {
  return {.model_types = {{"mistral", read_mistral}}, .architectures = {}};
}

}  // namespace lacuna
