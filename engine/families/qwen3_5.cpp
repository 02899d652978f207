// Qwen3.5: most layers are gated delta nets, and the others have gated attention.
#include "engine/families/llama_keys.h"

namespace lacuna {
namespace {

DeltaNetSpec read_delta_net(ConfigReader& config) {
  const DeltaNetSpec spec{.key_heads = config.count("linear_num_key_heads", 1, kMaxHeadDim, 16),
                          .value_heads = config.count("linear_num_value_heads", 1, kMaxHeadDim, 32),
                          .key_dim = config.count("linear_key_head_dim", 1, kMaxHeadDim, 128),
                          .value_dim = config.count("linear_value_head_dim", 1, kMaxHeadDim, 128),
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

}  // namespace

ModelSpec read_qwen3_5(ConfigReader& config) {
  ModelSpec spec = read_llama_keys(
      config,
      {.context = 32768, .kv_heads = 4, .head_dim = 256, .rope = RopeDefaults{.fraction = 0.25}});
  spec.norm_offset = 1;
  const DeltaNetSpec delta_net = read_delta_net(config);
  const ConvolutionSpec convolution{2 * delta_net.key_size() + delta_net.value_size(),
                                    config.count("linear_conv_kernel_dim", 1, kMaxTaps, 4)};
  const size_t interval = config.count("full_attention_interval", 1, INT32_MAX, 4);
  constexpr std::string_view kLinear = "linear_attention";
  const auto types = read_layer_types(config, spec, {kFullAttention, kLinear}, [&](size_t layer) {
    return (layer + 1) % interval == 0 ? kFullAttention : kLinear;
  });
  for (size_t i = 0; i < types.size(); ++i) {
    LayerSpec& layer = spec.layers[i];
    layer.attention.has_qk_norm = true;
    layer.attention.gate = AttentionGate::by_channel;
    if (types[i] != kLinear) continue;
    layer.mixer = Mixer::delta_net;
    layer.attention = {};
    layer.convolution = convolution;
    layer.delta_net = delta_net;
  }
  return spec;
}

}  // namespace lacuna
