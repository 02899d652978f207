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

/// The converter passes over Phi-4-mini's partial_rotary_factor, but each pair has its factor.
void amend_phi3(OllamaFile& file) {
  if (const GgufTensor* factors = file.tensor(kShortRopeFactors)) {
    file.set("rope.dimension_count", 2 * factors->cols);
  }
}

}  // namespace

Family phi3_family() {
  return {.model_types = {{"phi3", read_phi3}},
          .architectures = {{.name = "phi3",
                             .model_type = "phi3",
                             .translate = translate_phi3,
                             .amend = amend_phi3,
                             .vocabularies = {{.pre = "gpt-4o"}}}}};
}

}  // namespace lacuna
