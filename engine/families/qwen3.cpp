// LLaMA with a norm on each head's query and key.
#include "engine/families/common/llama_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

ModelSpec read_qwen3(ConfigReader& config) {
  ModelSpec spec = read_llama_keys(config, {.context = 32768, .kv_heads = 32});
  for (LayerSpec& layer : spec.layers) layer.attention().has_qk_norm = true;
  read_late_windows(config, spec);
  return spec;
}

}  // namespace

Family qwen3_family() {
  return {.model_types = {{"qwen3", read_qwen3}},
          .architectures = {{.name = "qwen3",
                             .model_type = "qwen3",
                             .translate = refuse_window,
                             .vocabularies = {{.pre = "qwen2"}}}}};
}

}  // namespace lacuna
