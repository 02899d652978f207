// Dense Granite 3 and 4: LLaMA with the four constant multipliers of muP (Yang et al., 2022).
#include <cmath>

#include "engine/families/common/llama_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

ModelSpec read_multipliers(ConfigReader& config, ModelSpec spec) {
  spec.embedding_scale = config.positive("embedding_multiplier", 1);
  spec.logit_scale = 1 / config.positive("logits_scaling", 1);
  const float residual_scale = config.positive("residual_multiplier", 1);
  // It takes the place of 1 / sqrt(head_dim).
  const float score_scale = config.positive("attention_multiplier", 1);
  for (LayerSpec& layer : spec.layers) {
    layer.residual_scale = residual_scale;
    AttentionSpec& attention = layer.attention();
    attention.query_scale = score_scale * std::sqrt(static_cast<float>(attention.head_dim));
  }
  return spec;
}

ModelSpec read_granite(ConfigReader& config) {
  return read_multipliers(config, read_llama_keys(config));
}

/// Without these keys, transformers gives the model experts, and Mamba in every layer.
void expect_dense(ConfigReader& config, const ModelSpec& spec) {
  if (const size_t experts = config.count("num_local_experts", 0, INT32_MAX, 8); experts != 0) {
    fail(ErrorKind::unsupported, "num_local_experts is ", experts,
         config["num_local_experts"].present() ? "" : " by default",
         ", but Lacuna runs Granite only without experts");
  }
  constexpr const char* kNoMamba = ", but Lacuna runs Granite only without Mamba layers";
  const JsonField listed = config["layer_types"].or_else(config["layers_block_type"]);
  if (!listed.present()) fail(ErrorKind::unsupported, "layer_types is mamba by default", kNoMamba);
  for (const JsonField& type : per_layer(listed, spec)) {
    if (type.string() == "attention" || type.string() == kFullAttention) continue;
    fail(ErrorKind::unsupported, type.path(), " is ", quote(type.string()), kNoMamba);
  }
  config.settle("layer_types", listed.value());
}

ModelSpec read_granite_hybrid(ConfigReader& config) {
  ModelSpec spec = read_llama_keys(config, {.width_key = "shared_intermediate_size"});
  expect_dense(config, spec);
  const JsonField positions = config["position_embedding_type"];
  const std::string kind = positions.string("nope");
  if (kind != "rope" && kind != "nope") refuse(positions);
  config.settle("position_embedding_type", kind);
  for (LayerSpec& layer : spec.layers) layer.attention().rotates = kind == "rope";
  spec.names.fused = {&MlpSpec::kGateUp};
  spec.names.renamed[&MlpSpec::kGateUp] = "shared_mlp.input_linear";
  spec.names.renamed[&MlpSpec::kDown] = "shared_mlp.output_linear";
  return read_multipliers(config, std::move(spec));
}

/// llama.cpp's converter writes both model types so, if they are dense.
void translate_granite(GgufKeys& gguf) {
  refuse_window(gguf);
  // Here this key says whether there is rotary embedding at all.
  if (!gguf["rope.scaling.finetuned"].boolean(true)) refuse(gguf["rope.scaling.finetuned"]);
  const auto copy = [&gguf](const char* key, const char* target, double usual) {
    const bool is_set = gguf[key].present() && gguf[key].number() != 0;
    gguf.config.set(target, is_set ? gguf[key].number() : usual);
  };
  copy("attention.scale", "attention_multiplier", 1 / std::sqrt(gguf.head_dim));
  copy("embedding_scale", "embedding_multiplier", 1);
  copy("residual_scale", "residual_multiplier", 1);
  copy("logit_scale", "logits_scaling", 1);
}

}  // namespace

Family granite_family() {
  return {.model_types = {{"granite", read_granite}, {"granitemoehybrid", read_granite_hybrid}},
          .architectures = {{.name = "granite",
                             .model_type = "granite",
                             .translate = translate_granite,
                             .has_paired_rows = true,
                             // Granite 4's files have Mamba's sizes even without such a layer.
                             .own_keys = {"attention.scale", "embedding_scale", "residual_scale",
                                          "logit_scale", "ssm.conv_kernel", "ssm.group_count",
                                          "ssm.inner_size", "ssm.state_size", "ssm.time_step_rank"},
                             .other_model_type = "granitemoehybrid"}}};
}

}  // namespace lacuna
