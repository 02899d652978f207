// LLaMA 1 to 3, TinyLlama, SmolLM2 and SmolVLM's text model.
#include "engine/families/common/llama_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

ModelSpec read_llama(ConfigReader& config) {
  config.assume_if_nested(R"({"hidden_size": 4096, "intermediate_size": 11008,
      "num_hidden_layers": 32, "num_attention_heads": 32, "vocab_size": 32000})");
  return read_llama_keys(config);
}

void translate_llama(GgufKeys& gguf) {
  if (!has_window(gguf)) return;
  gguf.config.set("model_type", "mistral");
  translate_common_window(gguf);
}

}  // namespace

Family llama_family() {
  return {.model_types = {{"llama", read_llama}},
          .architectures = {{.name = "llama",
                             .model_type = "llama",
                             .translate = translate_llama,
                             .has_paired_rows = true}}};
}

}  // namespace lacuna
