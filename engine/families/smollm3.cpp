// LLaMA with no rotary embedding in some layers. Those may have a window.
#include "engine/families/common/llama_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

ModelSpec read_smollm3(ConfigReader& config) {
  ModelSpec spec = read_llama_keys(config, {.context = 32768,
                                            .kv_heads = 4,
                                            .ties_embeddings = true,
                                            .rope = RopeDefaults{.theta = 2e6}});
  // Despite the name, a 1 in no_rope_layers is a layer that has rotary embedding.
  const std::vector<JsonField> flags = per_layer(config["no_rope_layers"], spec);
  const size_t interval = read_count(config["no_rope_layer_interval"], 1, INT32_MAX, 4);
  Json::Array settled;
  for (size_t i = 0; i < spec.layers.size(); ++i) {
    const bool rotates = flags.empty() ? (i + 1) % interval != 0 : flags[i].count(0, 1) == 1;
    spec.layers[i].attention().rotates = rotates;
    settled.emplace_back(rotates ? 1 : 0);
  }
  config.settle("no_rope_layers", std::move(settled));
  const auto is_unrotated = [&spec](size_t i) { return !spec.layers[i].attention().rotates; };
  read_windows(config, {config["use_sliding_window"].boolean(false), 0, is_unrotated}, spec);
  return spec;
}

constexpr const char* kRopePattern = "attention.rope_pattern";

void translate_smollm3(GgufKeys& gguf) {
  refuse_window(gguf);
  if (!gguf[kRopePattern].present()) return;
  Json::Array rotates;
  for (size_t layer = 0; layer < gguf.layers; ++layer) {
    rotates.emplace_back(gguf.of_layer(kRopePattern, layer));
  }
  gguf.config.set("no_rope_layers", std::move(rotates));
}

}  // namespace

Family smollm3_family() {
  return {.model_types = {{"smollm3", read_smollm3}},
          .architectures = {{.name = "smollm3",
                             .model_type = "smollm3",
                             .translate = translate_smollm3,
                             .has_paired_rows = true,
                             .own_keys = {kRopePattern}}}};
}

}  // namespace lacuna
