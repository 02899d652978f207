// Phi-3 to Phi-4-mini: LLaMA with fused projections, partial rotary embedding and LongRoPE.
#include "engine/families/common/llama_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

ModelSpec read_phi3(ConfigReader& config) {
  const RopeDefaults rope{.fraction = 1, .original_context = 4096, .yarn_is_longrope = true};
  ModelSpec spec = read_llama_keys(config, {.context = 4096, .epsilon = 1e-5F, .rope = rope});
  spec.names.fused = {&AttentionSpec::kQueryKeyValue, &MlpSpec::kGateUp};
  read_common_window(config, 0, spec);
  return spec;
}

void translate_phi3(GgufKeys& gguf) {
  translate_common_window(gguf);
  gguf.renamed[&MlpSpec::kGateUp] = "ffn_up";
}

}  // namespace

Family phi3_family() {
  return {.model_types = {{"phi3", read_phi3}},
          .architectures = {{"phi3", "phi3", translate_phi3}}};
}

}  // namespace lacuna
