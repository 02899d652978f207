// Phi-3 to Phi-4-mini: LLaMA with fused projections, partial rotary embedding and LongRoPE.
#include "engine/families/llama_keys.h"

namespace lacuna {

ModelSpec read_phi3(ConfigReader& config) {
  const RopeDefaults rope{.fraction = 1, .original_context = 4096, .yarn_is_longrope = true};
  ModelSpec spec = read_llama_keys(config, {.context = 4096, .epsilon = 1e-5F, .rope = rope});
  for (LayerSpec& layer : spec.layers) {
    layer.attention.is_fused = true;
    layer.feed_forward.is_fused = true;
  }
  read_common_window(config, 0, spec);
  return spec;
}

}  // namespace lacuna
