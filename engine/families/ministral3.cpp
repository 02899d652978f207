// Mistral with YaRN, and with queries that grow beyond the original context.
#include "engine/families/llama_keys.h"

namespace lacuna {

ModelSpec read_ministral3(ConfigReader& config) {
  const RopeDefaults rope{.parameters = R"({"rope_type": "yarn", "rope_theta": 1e6, "factor": 16,
      "original_max_position_embeddings": 16384, "attention_factor": 1,
      "llama_4_scaling_beta": 0.1})"};
  ModelSpec spec = read_llama_keys(
      config, {.context = 262144, .kv_heads = 8, .head_dim = 128, .epsilon = 1e-5F, .rope = rope});
  const JsonField growth = JsonField(config.settled())["rope_parameters"]["llama_4_scaling_beta"];
  for (LayerSpec& layer : spec.layers) {
    layer.attention.query_growth = growth.present() ? static_cast<float>(growth.number()) : 0;
  }
  read_common_window(config, 0, spec);
  return spec;
}

}  // namespace lacuna
