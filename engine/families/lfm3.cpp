// LFM2 with window layers, a gate for each head, and norms on both sides of each half of a layer.
#include "engine/families/common/lfm_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

ModelSpec read_lfm3(ConfigReader& config) {
  const char* epsilon_key = config["rms_norm_eps"].present() ? "rms_norm_eps" : "norm_eps";
  ModelSpec spec = read_llama_keys(config, {.context = 128000,
                                            .kv_heads = 4,
                                            .head_dim = 128,
                                            .ties_embeddings = true,
                                            .epsilon_key = epsilon_key,
                                            .epsilon = 1e-5F,
                                            .rope = std::nullopt});
  const auto types = read_layer_types(
      config, spec, {kFullAttention, kSlidingAttention, kConvolution}, [](size_t layer) {
        if (layer % 4 == 2) return kFullAttention;
        return layer % 4 == 0 && layer != 0 ? kSlidingAttention : kConvolution;
      });
  const size_t window = config.count("sliding_window", 1, INT32_MAX, 256);
  const bool is_gated = config.flag("use_attention_gate", true);
  const bool has_output_norms = config.flag("use_sandwich_norm", true);
  for (size_t i = 0; i < types.size(); ++i) {
    LayerSpec& layer = spec.layers[i];
    layer.attention().window = types[i] == kSlidingAttention ? window : 0;
    layer.attention().gate = is_gated ? AttentionGate::by_head : AttentionGate::none;
    layer.has_output_norms = has_output_norms;
  }
  read_lfm_layers(config, types, 7, spec);
  // The published config says `default` with a fraction, which its makers convert for llama.cpp as
  // `proportional`. transformers' class would drop the fraction.
  const RopeDefaults full{.theta = 1e6,
                          .partial_is_proportional = true,
                          .parameters = R"({"rope_type": "proportional", "rope_theta": 1e6,
                              "partial_rotary_factor": 0.5})"};
  read_rope_by_layer_type(config, {.theta = 1e6, .parameters = R"({"rope_theta": 1e4})"}, full,
                          spec);
  return spec;
}

void translate_lfm3(GgufKeys& gguf) {
  // In this family's config a fraction has another meaning, which GGUF gives in rope_freqs.
  if (gguf.count("rope.dimension_count", gguf.head_dim) != gguf.head_dim) {
    refuse(gguf["rope.dimension_count"]);
  }
  translate_convolutions(gguf);
  translate_window_layers(gguf);
  gguf.set_layer_types([&](size_t layer) {
    if (gguf[kKvHeads].present() && gguf.of_layer(kKvHeads, layer) == 0) return kConvolution;
    return slides(gguf, layer) ? kSlidingAttention : kFullAttention;
  });
  gguf.config.set("use_attention_gate", gguf.has_tensor(".attn_gate.weight"));
  gguf.config.set("use_sandwich_norm", gguf.has_tensor(".post_ffw_norm.weight"));
}

}  // namespace

Family lfm3_family() {
  return {.model_types = {{"lfm3", read_lfm3}},
          .architectures = {{.name = "lfm3",
                             .model_type = "lfm3",
                             .translate = translate_lfm3,
                             .own_keys = {kConvolutionTaps, kWindowPattern}}},
          .bare_modules = {"embedding_norm"},
          .saved_names = {{".self_attn.gate_proj.", ".self_attn.g_proj."}}};
}

}  // namespace lacuna
