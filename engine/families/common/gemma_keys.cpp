#include "engine/families/common/gemma_keys.h"

#include <cmath>

namespace lacuna {

ModelSpec read_gemma_keys(ConfigReader& config, size_t usual_vocabulary, size_t usual_context) {
  ModelSpec spec = read_llama_keys(config, {.context = usual_context,
                                            .heads = 8,
                                            .kv_heads = 4,
                                            .head_dim = 256,
                                            .vocabulary = usual_vocabulary,
                                            .ties_embeddings = true,
                                            .may_have_gelu = true,
                                            .rope = std::nullopt});
  spec.names.renamed[&LayerSpec::kMixerOutputNorm] = "post_attention_layernorm";
  spec.names.renamed[&LayerSpec::kFeedForwardNorm] = "pre_feedforward_layernorm";
  spec.names.renamed[&LayerSpec::kFeedForwardOutputNorm] = "post_feedforward_layernorm";
  spec.embedding_scale = std::sqrt(static_cast<float>(spec.hidden_size));
  if (config["final_logit_softcapping"].present()) {
    spec.logit_cap = config.positive("final_logit_softcapping", 0);
  }
  std::ignore = config[kIdleCap];
  for (LayerSpec& layer : spec.layers) {
    layer.attention().has_qk_norm = true;
    layer.has_output_norms = true;
  }
  return spec;
}

}  // namespace lacuna
