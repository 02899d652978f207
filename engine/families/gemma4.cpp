// Gemma 4 without experts. Its global layers have larger heads, its late layers may read the caches
// of earlier ones, and each layer may have an embedding of its own.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "engine/families/common/gemma_keys.h"
#include "engine/families/family.h"

namespace lacuna {
namespace {

void set_heads(AttentionSpec& attention, const JsonField& head_dim, const JsonField& kv_heads) {
  attention.head_dim = read_count(head_dim, 2, kMaxHeadDim, attention.head_dim);
  attention.kv_heads = read_count(kv_heads, 1, attention.heads, attention.kv_heads);
  if (attention.heads % attention.kv_heads != 0) {
    kv_heads.reject(concat("a divisor of the ", attention.heads, " heads"));
  }
}

/// transformers now saves the global layers' heads layer by layer.
void read_overrides(const JsonField& overrides, ModelSpec& spec) {
  for (const auto& [number, value] : overrides.object()) {
    const JsonField own(value, concat(overrides.path(), '.', quote(number)));
    size_t layer = kMaxLayers;
    std::from_chars(number.data(), number.data() + number.size(), layer);
    if (layer >= spec.layers.size()) overrides.reject("the numbers of layers as its keys");
    for (const auto& [key, setting] : own.object()) {
      if (key != "head_dim" && key != "num_key_value_heads") refuse(own[key]);
    }
    set_heads(spec.layers[layer].attention(), own["head_dim"], own["num_key_value_heads"]);
  }
}

void read_global_heads(ConfigReader& config, ModelSpec& spec) {
  const bool values_are_keys = config.flag("attention_k_eq_v", false);
  const AttentionSpec usual = spec.layers[0].attention();
  const JsonField overrides = config["per_layer_config"];
  if (overrides.present()) read_overrides(overrides, spec);
  Json::Object settled;
  for (size_t i = 0; i < spec.layers.size(); ++i) {
    AttentionSpec& attention = spec.layers[i].attention();
    attention.values_are_keys = values_are_keys && attention.window == 0;
    if (attention.window == 0 && !overrides.stated()) {
      attention.head_dim = 512;
      set_heads(attention, config["global_head_dim"],
                config[values_are_keys ? "num_global_key_value_heads" : "num_key_value_heads"]);
    }
    attention.has_value_norm = true;
    attention.query_scale = std::sqrt(static_cast<float>(attention.head_dim));
    if (attention.head_dim == usual.head_dim && attention.kv_heads == usual.kv_heads) continue;
    settled.emplace_back(concat(i), Json::Object{{"head_dim", attention.head_dim},
                                                 {"num_key_value_heads", attention.kv_heads}});
  }
  config.settle("per_layer_config", std::move(settled));
}

/// A late layer reads the cache of the last early one that is of its kind.
void read_shared_caches(ConfigReader& config, ModelSpec& spec) {
  const size_t count = spec.layers.size();
  const size_t first = count - config.count("num_kv_shared_layers", 0, count - 1, 0);
  const bool is_wider = config.flag("use_double_wide_mlp", false);
  for (size_t i = first; i < count; ++i) {
    AttentionSpec& attention = spec.layers[i].attention();
    for (size_t source = 0; source < first; ++source) {
      const AttentionSpec& early = spec.layers[source].attention();
      if (early.window == attention.window && early.head_dim == attention.head_dim &&
          early.kv_heads == attention.kv_heads) {
        attention.kv_source = source;
      }
    }
    if (!attention.kv_source) {
      config["num_kv_shared_layers"].reject("a count that leaves a layer of each kind unshared");
    }
    if (is_wider) spec.layers[i].mlp().width *= 2;
  }
}

ModelSpec read_gemma4_keys(ConfigReader& config, size_t usual_context, size_t usual_window) {
  const JsonField bidirectional = config["use_bidirectional_attention"];
  if (bidirectional.string("vision") != "vision") refuse(bidirectional);
  if (config["enable_moe_block"].boolean(false)) refuse(config["enable_moe_block"]);
  std::ignore = config["num_experts"];
  ModelSpec spec = read_gemma_keys(config, 262144, usual_context);
  read_windows(config, {true, usual_window, [](size_t layer) { return (layer + 1) % 6 != 0; }},
               spec);
  spec.layers.back().attention().window = 0;  // Whatever the config says, as in transformers.
  read_global_heads(config, spec);
  read_shared_caches(config, spec);
  read_rope_by_layer_type(
      config, {.parameters = R"({"rope_theta": 1e4})"},
      {.theta = 1e6, .parameters = R"({"rope_type": "proportional", "rope_theta": 1e6,
          "partial_rotary_factor": 0.25})"},
      spec);
  for (LayerSpec& layer : spec.layers) layer.has_output_scale = true;
  return spec;
}

ModelSpec read_gemma4(ConfigReader& config) {
  ModelSpec spec = read_gemma4_keys(config, 131072, 512);
  const size_t width = config.count("hidden_size_per_layer_input", 0, kMaxHeadDim, 256);
  if (width == 0) return spec;
  spec.layer_embedding_rows =
      config.count("vocab_size_per_layer_input", spec.vocabulary, kMaxVocabulary,
                   std::max<size_t>(spec.vocabulary, 262144));
  for (LayerSpec& layer : spec.layers) layer.per_layer_embedding = {width, layer.mlp().activation};
  return spec;
}

/// The 12B, which has no per-layer embeddings.
ModelSpec read_gemma4_unified(ConfigReader& config) {
  return read_gemma4_keys(config, 262144, 1024);
}

void translate_gemma4(GgufKeys& gguf) {
  translate_window_layers(gguf);
  const size_t window_head_dim = gguf.count("attention.key_length_swa");
  gguf.config.set("head_dim", window_head_dim);
  gguf.copy("attention.shared_kv_layers", "num_kv_shared_layers");
  gguf.config.set("hidden_size_per_layer_input", gguf.count("embedding_length_per_layer_input", 0));
  if (const GgufTensor* table = gguf.tensor("per_layer_token_embd.weight")) {
    gguf.config.set("vocab_size_per_layer_input", table->rows);
  }
  gguf.config.set("use_double_wide_mlp", gguf.of_layer("feed_forward_length", gguf.layers - 1) !=
                                             gguf.of_layer("feed_forward_length", 0));
  Json::Object heads;
  for (size_t layer = 0; layer < gguf.layers; ++layer) {
    heads.emplace_back(
        concat(layer),
        Json::Object{{"head_dim", slides(gguf, layer) ? window_head_dim : gguf.head_dim},
                     {"num_key_value_heads", gguf.of_layer(kKvHeads, layer)}});
    if (gguf.tensor(concat("blk.", layer, ".attn_k.weight")) != nullptr &&
        gguf.tensor(concat("blk.", layer, ".attn_v.weight")) == nullptr) {
      gguf.config.set("attention_k_eq_v", true);
    }
  }
  gguf.config.set("per_layer_config", std::move(heads));
}

void amend_gemma4(OllamaFile& file) {
  // The parts of the towers for which the converter has no name.
  for (const char* tower :
       {"model.vision_tower.", "model.audio_tower.", "model.embed_vision.", "model.embed_audio."}) {
    file.leave_out_tensors(tower);
  }
}

}  // namespace

Family gemma4_family() {
  return {.model_types = {{"gemma4", read_gemma4}, {"gemma4_unified", read_gemma4_unified}},
          .architectures = {{.name = "gemma4",
                             .model_type = "gemma4",
                             .translate = translate_gemma4,
                             .own_keys = {kWindowPattern, kIdleCap, "attention.shared_kv_layers"},
                             .other_model_type = "gemma4_unified",
                             .amend = amend_gemma4,
                             .vocabularies = {{.adds_bos = true, .adds_space = false}}}},
          .bare_modules = {"embed_tokens_per_layer", "per_layer_model_projection",
                           "per_layer_projection_norm"}};
}

}  // namespace lacuna
