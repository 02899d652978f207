// Qwen2 and Qwen2.5: LLaMA with biases on q, k and v, whatever the config says.
#include "engine/families/common/llama_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

ModelSpec read_qwen2(ConfigReader& config) {
  ModelSpec spec = read_llama_keys(config, {.context = 32768, .kv_heads = 32});
  for (LayerSpec& layer : spec.layers) {
    layer.attention().has_qkv_bias = true;
    layer.attention().has_output_bias = false;
  }
  config.settle("attention_bias", false);
  read_late_windows(config, spec);
  return spec;
}

}  // namespace

Family qwen2_family() {
  return {.model_types = {{"qwen2", read_qwen2}},
          .architectures = {{.name = "qwen2",
                             .model_type = "qwen2",
                             .translate = refuse_window,
                             .vocabularies = {{.pre = "qwen2"}}}}};
}

}  // namespace lacuna
