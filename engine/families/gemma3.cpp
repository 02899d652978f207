// Gemma 3: five layers in six have a window.
#include <cmath>

#include "engine/families/common/gemma_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

ModelSpec read_gemma3(ConfigReader& config) {
  const JsonField bidirectional = config["use_bidirectional_attention"];
  if (bidirectional.boolean(false)) refuse(bidirectional);
  ModelSpec spec = read_gemma_keys(config, 262208, 131072);
  spec.norm_offset = 1;
  const float divisor = config.positive("query_pre_attn_scalar", 256);
  for (LayerSpec& layer : spec.layers) {
    layer.attention().query_scale =
        std::sqrt(static_cast<float>(layer.attention().head_dim) / divisor);
  }
  const size_t period = read_count(config["sliding_window_pattern"], 1, INT32_MAX, 6);
  read_windows(config, {true, 4096, [&](size_t layer) { return (layer + 1) % period != 0; }}, spec);
  read_rope_by_layer_type(config, {}, {.theta = 1e6}, spec);
  return spec;
}

void translate_gemma3(GgufKeys& gguf) {
  translate_window_layers(gguf);
  // The file does not say. llama.cpp knows the 27B, which alone differs, by its layers.
  const size_t heads = gguf["attention.head_count"].count(1, INT32_MAX);
  gguf.config.set("query_pre_attn_scalar",
                  gguf.layers == 62 ? gguf.count("embedding_length") / heads : gguf.head_dim);
}

void amend_gemma3(OllamaFile& file) {
  // The converter has no names for the tower as transformers 5 saves it.
  file.leave_out_tensors("vision_tower.");
  // Until December 2025, the converter gave the text models a soft cap that Gemma 3 does not have.
  if (file["rope.global.freq_base"].present()) file.erase("final_logit_softcapping");
  file.rename("rope.global.freq_base", "rope.freq_base");
  file.assume("rope.freq_base", 1e6);
  file.assume("attention.layer_norm_rms_epsilon", 1e-6);
  // Ollama's YaRN for this architecture has an amplitude that no file states.
  if (file["rope.scaling.type"].string("") == "yarn") refuse(file["rope.scaling.type"]);
  // The 4B, the 12B and the 27B, as Ollama knows them.
  const size_t layers = file.count("block_count");
  if (layers == 34 || layers == 48 || layers == 62) file.assume("rope.scaling.factor", 8.0);
}

}  // namespace

Family gemma3_family() {
  return {.model_types = {{"gemma3", read_gemma3}},
          .architectures = {{.name = "gemma3",
                             .model_type = "gemma3",
                             .translate = translate_gemma3,
                             .own_keys = {kWindowPattern, kIdleCap},
                             .amend = amend_gemma3,
                             .vocabularies = {{.adds_bos = true, .adds_space = false}}}}};
}

}  // namespace lacuna
