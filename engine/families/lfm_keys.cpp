#include "engine/families/lfm_keys.h"

namespace lacuna {

void read_lfm_layers(ConfigReader& config, std::span<const std::string_view> types,
                     size_t usual_taps, ModelSpec& spec) {
  spec.names.final_norm = "model.embedding_norm";
  spec.names.mixer_norm = "operator_norm";
  spec.names.mixer_output_norm = "post_operator_norm";
  spec.names.feed_forward_norm = "ffn_norm";
  spec.names.feed_forward_output_norm = "post_ffn_norm";
  spec.names.gate = "feed_forward.w1";
  spec.names.up = "feed_forward.w3";
  spec.names.down = "feed_forward.w2";
  const ConvolutionSpec convolution{spec.hidden_size,
                                    config.count("conv_L_cache", 1, kMaxTaps, usual_taps),
                                    config.flag("conv_bias", false)};
  for (size_t i = 0; i < types.size(); ++i) {
    LayerSpec& layer = spec.layers[i];
    layer.attention.has_qk_norm = true;
    if (types[i] != kConvolution) continue;
    layer.mixer = Mixer::short_convolution;
    layer.attention = {};
    layer.convolution = convolution;
  }
}

}  // namespace lacuna
