#include "engine/families/common/lfm_keys.h"

namespace lacuna {

void read_lfm_layers(ConfigReader& config, std::span<const std::string_view> types,
                     size_t usual_taps, ModelSpec& spec) {
  spec.names.renamed[&DecoderSpec::kFinalNorm] = "model.embedding_norm";
  spec.names.renamed[&LayerSpec::kMixerNorm] = "operator_norm";
  spec.names.renamed[&LayerSpec::kMixerOutputNorm] = "post_operator_norm";
  spec.names.renamed[&LayerSpec::kFeedForwardNorm] = "ffn_norm";
  spec.names.renamed[&LayerSpec::kFeedForwardOutputNorm] = "post_ffn_norm";
  spec.names.renamed[&MlpSpec::kGate] = "feed_forward.w1";
  spec.names.renamed[&MlpSpec::kUp] = "feed_forward.w3";
  spec.names.renamed[&MlpSpec::kDown] = "feed_forward.w2";
  const ShortConvolutionSpec convolution{config.count("conv_L_cache", 1, kMaxTaps, usual_taps),
                                         config.flag("conv_bias", false)};
  for (size_t i = 0; i < types.size(); ++i) {
    LayerSpec& layer = spec.layers[i];
    layer.attention().has_qk_norm = true;
    if (types[i] == kConvolution) layer.mixer = convolution;
  }
}

void translate_convolutions(GgufKeys& gguf) {
  gguf.config.set("conv_L_cache", gguf.count(kConvolutionTaps));
  gguf.config.set("conv_bias", gguf.has_tensor(".shortconv.conv.bias"));
  gguf.rename_if_present(DecoderSpec::kFinalNorm, "token_embd_norm");
}

}  // namespace lacuna
