// LFM2 and LFM2.5: most layers are short convolutions.
#include "engine/families/common/lfm_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

/// The config may state the width of a feed-forward network without a gate, as LLaMA's first did.
size_t read_gated_width(ConfigReader& config, size_t stated) {
  if (!config.flag("block_auto_adjust_ff_dim", true)) return stated;
  const JsonField multiplier = config["block_ffn_dim_multiplier"];
  if (multiplier.stated() && !multiplier.present()) return 2 * stated / 3;
  const size_t two_thirds = 2 * stated / 3;
  const double width = read_positive(multiplier, 1) * static_cast<double>(two_thirds);
  if (width < 1 || width > kMaxWidth) multiplier.reject(concat("a width of 1 to ", kMaxWidth));
  return round_up(static_cast<size_t>(width),
                  read_count(config["block_multiple_of"], 1, kMaxWidth, 256));
}

ModelSpec read_lfm2(ConfigReader& config) {
  const char* width_key = config["block_ff_dim"].present() ? "block_ff_dim" : "intermediate_size";
  ModelSpec spec = read_llama_keys(config, {.context = 128000,
                                            .kv_heads = 8,
                                            .ties_embeddings = true,
                                            .epsilon_key = "norm_eps",
                                            .epsilon = 1e-5F,
                                            .width_key = width_key,
                                            .rope = RopeDefaults{.theta = 1e6}});
  spec.ties_embeddings =
      config["tie_embedding"].boolean(spec.ties_embeddings) && !config.hints().has_head;
  spec.names.renamed[&AttentionSpec::kQueryNorm] = "self_attn.q_layernorm";
  spec.names.renamed[&AttentionSpec::kKeyNorm] = "self_attn.k_layernorm";
  spec.names.renamed[&AttentionSpec::kOutput] = "self_attn.out_proj";
  const size_t width = read_gated_width(config, spec.layers[0].mlp().width);
  for (LayerSpec& layer : spec.layers) layer.mlp().width = width;
  config.settle(width_key, width);
  config.settle("block_auto_adjust_ff_dim", false);

  const JsonField listed = config["full_attn_idxs"];
  std::set<size_t> attending;
  for (const JsonField& index : listed.items(kMaxLayers))
    attending.insert(index.count(0, INT32_MAX));
  const auto types = read_layer_types(config, spec, {kFullAttention, kConvolution}, [&](size_t i) {
    return !listed.present() || attending.contains(i) ? kFullAttention : kConvolution;
  });
  read_lfm_layers(config, types, 3, spec);
  return spec;
}

void translate_lfm2(GgufKeys& gguf) {
  refuse_window(gguf);
  translate_convolutions(gguf);
  gguf.config.set("block_auto_adjust_ff_dim", false);
  gguf.set_layer_types([&](size_t layer) {
    return gguf.of_layer(kKvHeads, layer) == 0 ? kConvolution : kFullAttention;
  });
}

/// Of a config, the converter has read neither `full_attn_idxs` nor, at first, the width's rules.
void amend_lfm2(OllamaFile& file) {
  if (const GgufTensor* gate = file.tensor("blk.0.ffn_gate.weight")) {
    file.set("feed_forward_length", gate->rows);
  }
  Json::Array kv_heads;
  for (size_t layer = 0; layer < file["block_count"].count(1, kMaxLayers); ++layer) {
    const bool attends = file.tensor(concat("blk.", layer, ".attn_k.weight")) != nullptr;
    kv_heads.emplace_back(attends ? file.of_layer(kKvHeads, layer) : 0);
  }
  file.set(kKvHeads, std::move(kv_heads));
  file.assume("rope.freq_base", 1e6);
}

}  // namespace

Family lfm2_family() {
  return {.model_types = {{"lfm2", read_lfm2}},
          .architectures = {{.name = "lfm2",
                             .model_type = "lfm2",
                             .translate = translate_lfm2,
                             .own_keys = {kConvolutionTaps},
                             .amend = amend_lfm2,
                             .vocabularies = {{.pre = "lfm2", .adds_bos = true}}}},
          .bare_modules = {"embedding_norm"}};
}

}  // namespace lacuna
