// Mistral with YaRN, and with queries that grow beyond the original context.
#include "engine/families/common/llama_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

ModelSpec read_ministral3(ConfigReader& config) {
  const RopeDefaults rope{.parameters = R"({"rope_type": "yarn", "rope_theta": 1e6, "factor": 16,
      "original_max_position_embeddings": 16384, "attention_factor": 1,
      "llama_4_scaling_beta": 0.1})"};
  ModelSpec spec = read_llama_keys(
      config, {.context = 262144, .kv_heads = 8, .head_dim = 128, .epsilon = 1e-5F, .rope = rope});
  const JsonField growth = JsonField(config.settled())["rope_parameters"]["llama_4_scaling_beta"];
  for (LayerSpec& layer : spec.layers) {
    layer.attention().query_growth = growth.present() ? static_cast<float>(growth.number()) : 0;
  }
  read_common_window(config, 0, spec);
  return spec;
}

void translate_mistral3(GgufKeys& gguf) {
  if (has_window(gguf)) translate_common_window(gguf);
  Json rope = *gguf.config.find("rope_parameters");
  const JsonField growth = gguf["attention.temperature_scale"].or_else(gguf["rope.scaling_beta"]);
  if (growth.present()) rope.set("llama_4_scaling_beta", growth.value());
  gguf.config.set("rope_parameters", std::move(rope));
}

void amend_mistral3(OllamaFile& file) {
  rotate_whole_heads(file);
  // Of YaRN, the first files of Ministral 3 state only the original context.
  const size_t original = file.count("rope.scaling.original_context_length", 0);
  if (original == 0 || file["rope.scaling.factor"].present()) return;
  file.set("rope.scaling.type", "yarn");
  file.set("rope.scaling.factor",
           static_cast<double>(file.count("context_length")) / static_cast<double>(original));
  file.set("rope.scaling.yarn_log_multiplier", 1.0);
}

}  // namespace

Family ministral3_family() {
  return {.model_types = {{"ministral3", read_ministral3}},
          .architectures = {{.name = "mistral3",
                             .model_type = "ministral3",
                             .translate = translate_mistral3,
                             .has_paired_rows = true,
                             .own_keys = {"attention.temperature_scale", "rope.scaling_beta"},
                             .amend = amend_mistral3,
                             .vocabularies = {{.pre = "tekken", .adds_bos = true}}}}};
}

}  // namespace lacuna
