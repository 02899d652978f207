// Qwen3.5: most layers are gated delta nets, and the others have gated attention.
#include "engine/families/common/llama_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

DeltaNetSpec read_delta_net(ConfigReader& config) {
  const DeltaNetSpec spec{.key_heads = config.count("linear_num_key_heads", 1, kMaxHeadDim, 16),
                          .value_heads = config.count("linear_num_value_heads", 1, kMaxHeadDim, 32),
                          .key_dim = config.count("linear_key_head_dim", 1, kMaxHeadDim, 128),
                          .value_dim = config.count("linear_value_head_dim", 1, kMaxHeadDim, 128),
                          .taps = config.count("linear_conv_kernel_dim", 1, kMaxTaps, 4),
                          // Lacuna's own key, for a model that came from GGUF.
                          .cycles_key_heads = config.flag("linear_cycle_key_heads", false)};
  if (spec.value_heads % spec.key_heads != 0) {
    config["linear_num_value_heads"].reject(
        concat("a multiple of the ", spec.key_heads, " key heads"));
  }
  const JsonField gate = config["output_gate_type"];
  if (const std::string name = gate.string("silu"); name != "silu" && name != "swish") refuse(gate);
  return spec;
}

ModelSpec read_qwen3_5(ConfigReader& config) {
  ModelSpec spec = read_llama_keys(
      config,
      {.context = 32768, .kv_heads = 4, .head_dim = 256, .rope = RopeDefaults{.fraction = 0.25}});
  spec.norm_offset = 1;
  const DeltaNetSpec delta_net = read_delta_net(config);
  const size_t interval = config.count("full_attention_interval", 1, INT32_MAX, 4);
  constexpr std::string_view kLinear = "linear_attention";
  const auto types = read_layer_types(config, spec, {kFullAttention, kLinear}, [&](size_t layer) {
    return (layer + 1) % interval == 0 ? kFullAttention : kLinear;
  });
  for (size_t i = 0; i < types.size(); ++i) {
    LayerSpec& layer = spec.layers[i];
    layer.attention().has_qk_norm = true;
    layer.attention().gate = AttentionGate::by_channel;
    if (types[i] == kLinear) layer.mixer = delta_net;
  }
  return spec;
}

constexpr const char* kReordered = "ssm.v_head_reordered";  // Ollama's.

void translate_qwen35(GgufKeys& gguf) {
  refuse_window(gguf);
  gguf.rename_if_present(LayerSpec::kFeedForwardNorm, "post_attention_norm");
  const size_t value_heads = gguf["ssm.time_step_rank"].count(1, INT32_MAX);
  gguf.config.set("linear_num_value_heads", value_heads);
  gguf.config.set("linear_num_key_heads", gguf.count("ssm.group_count"));
  gguf.config.set("linear_key_head_dim", gguf.count("ssm.state_size"));
  gguf.config.set("linear_value_head_dim", gguf.count("ssm.inner_size") / value_heads);
  gguf.config.set("linear_conv_kernel_dim", gguf.count("ssm.conv_kernel"));
  // The converter reorders the value heads. To undo that would cut through blocks of weights.
  gguf.config.set("linear_cycle_key_heads",
                  value_heads != gguf.count("ssm.group_count") && gguf[kReordered].boolean(true));
  gguf.set_layer_types([&](size_t layer) {
    const bool is_linear = gguf.tensor(concat("blk.", layer, ".ssm_out.weight")) != nullptr;
    return is_linear ? "linear_attention" : kFullAttention;
  });
}

void amend_qwen35(OllamaFile& file) {
  file.leave_out_tensors("mtp.");
  file.rename_tensors(".ssm_dt", ".ssm_dt.bias");
}

}  // namespace

Family qwen3_5_family() {
  return {.model_types = {{"qwen3_5", read_qwen3_5}},
          .architectures = {{.name = "qwen35",
                             .model_type = "qwen3_5",
                             .translate = translate_qwen35,
                             .own_keys = {"ssm.conv_kernel", "ssm.group_count", "ssm.inner_size",
                                          "ssm.state_size", "ssm.time_step_rank", kReordered},
                             .amend = amend_qwen35}}};
}

}  // namespace lacuna
