#include "engine/families/config.h"

#include <algorithm>

#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr std::array kScalingNames{"default", "linear", "llama3"};

double positive(const JsonField& field) {
  const double value = field.number();
  if (!(value >= 1e-30 && value <= 1e30)) field.reject("a positive number");
  return value;
}

double positive_or(const JsonField& field, double fallback) {
  return field.present() ? positive(field) : fallback;
}

size_t count_or(const JsonField& field, size_t lowest, size_t highest, size_t fallback) {
  return field.present() ? field.count(lowest, highest) : fallback;
}

[[noreturn]] void refuse(const JsonField& field) {
  fail(ErrorKind::unsupported, field.path(),
       " changes the model's mathematics, and is not implemented");
}

/// Lets through what compressed-tensors writes for a model that is pruned, but not quantized.
void refuse_quantization(const JsonField& json) {
  if (!json.present()) return;
  std::string format = json["quant_method"].string("unnamed");
  if (format == "compressed-tensors") {
    const JsonField groups = json["config_groups"];
    if ((groups.present() && !groups.object().empty()) || json["kv_cache_scheme"].present()) {
      format += ", " + json["format"].string("quantized");
    } else {
      const std::string sparsity = json["sparsity_config"]["format"].string("dense");
      if (sparsity == "sparse-24-bitmask" || sparsity == "dense") return;
      format += ", " + sparsity;
    }
  }
  fail(ErrorKind::unsupported, json.path(), ": the format ", quote(format),
       " is not supported; use the model's unquantized checkpoint");
}

void refuse_other_mathematics(const JsonField& json) {
  for (const char* key : {"hidden_act", "activation", "hidden_activation", "activation_function"}) {
    const std::string name = json[key].string("silu");
    if (name != "silu" && name != "swish" && name != "swiglu") {
      fail(ErrorKind::unsupported, key, ": unknown activation ", quote(name), "; expected silu");
    }
  }
  refuse_quantization(json["quantization_config"].or_else(json["compression_config"]));
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping", "clip_qkv",
                          "num_local_experts", "num_experts", "dual_chunk_attention_config"}) {
    if (json[key].present()) refuse(json[key]);
  }
  if (json["rope_interleaved"].boolean(false)) refuse(json["rope_interleaved"]);
  if (!json["is_causal"].boolean(true)) refuse(json["is_causal"]);
}

RopeSettings read_rope(const JsonField& json, const ModelConfig& config) {
  // As in transformers, rope_scaling outranks rope_parameters, and both outrank the top level.
  const JsonField group = json["rope_scaling"].or_else(json["rope_parameters"]);
  const auto setting = [&](const char* key) {
    return group[key].or_else(json[key]).or_else(json["rope_parameters"][key]);
  };
  if (positive_or(setting("partial_rotary_factor"), 1) != 1)
    refuse(setting("partial_rotary_factor"));
  for (const char* layer_type : {"full_attention", "sliding_attention"}) {
    if (group[layer_type].present()) refuse(group[layer_type]);
  }

  RopeSettings rope{.theta = positive_or(setting("rope_theta"), config.family->default_rope_theta)};
  const JsonField type = group["rope_type"].or_else(group["type"]);
  const auto* known = std::ranges::find(kScalingNames, type.string("default"));
  if (known == kScalingNames.end()) {
    fail(ErrorKind::unsupported, type.path(), ": the rope type ", quote(type.string()),
         " is not implemented; expected default, linear or llama3");
  }
  rope.scaling = static_cast<RopeSettings::Scaling>(known - kScalingNames.begin());
  if (rope.scaling != RopeSettings::Scaling::none) rope.factor = positive(group["factor"]);
  if (rope.scaling == RopeSettings::Scaling::llama3) {
    rope.low_frequency_factor = positive(group["low_freq_factor"]);
    rope.high_frequency_factor = positive(group["high_freq_factor"]);
    rope.original_context =
        count_or(setting("original_max_position_embeddings"), 1, INT32_MAX, config.trained_context);
    if (rope.high_frequency_factor < rope.low_frequency_factor) {
      group["high_freq_factor"].reject("at least low_freq_factor");
    }
  }
  return rope;
}

std::vector<JsonField> per_layer(const JsonField& field, size_t layers) {
  std::vector<JsonField> items = field.items(kMaxLayers);
  if (field.present() && items.size() < layers) field.reject(concat("a list of ", layers));
  return items;
}

void read_rotating_layers(const JsonField& json, std::vector<LayerSettings>& layers) {
  // Despite the name, a 1 in no_rope_layers is a layer that has rotary embedding.
  const std::vector<JsonField> flags = per_layer(json["no_rope_layers"], layers.size());
  const size_t interval = count_or(json["no_rope_layer_interval"], 1, INT32_MAX, 4);
  for (size_t i = 0; i < layers.size(); ++i) {
    layers[i].rotates = flags.empty() ? (i + 1) % interval != 0 : flags[i].count(0, 1) == 1;
  }
}

void read_windows(const JsonField& json, WindowRule rule, std::vector<LayerSettings>& layers) {
  const JsonField size = json["sliding_window"];
  const std::vector<JsonField> types = per_layer(json["layer_types"], layers.size());
  const bool is_on = rule == WindowRule::all_layers ||
                     (rule != WindowRule::never && json["use_sliding_window"].boolean(false));
  const size_t unstated = size.stated() || rule == WindowRule::unrotated_layers ? 0 : 4096;
  const size_t window = is_on ? count_or(size, 1, INT32_MAX, unstated) : 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    bool slides = rule == WindowRule::all_layers;
    if (!types.empty()) {
      slides = types[i].string() == "sliding_attention";
      if (slides ? window == 0 : types[i].string() != "full_attention") refuse(types[i]);
    } else if (rule == WindowRule::late_layers) {
      slides = i >= count_or(json["max_window_layers"], 0, INT32_MAX, 28);
    } else if (rule == WindowRule::unrotated_layers) {
      slides = !layers[i].rotates;
    }
    layers[i].window = slides ? window : 0;
  }
}

Json write_rope(const RopeSettings& rope) {
  Json json = Json::Object{{"rope_type", kScalingNames[static_cast<size_t>(rope.scaling)]},
                           {"rope_theta", rope.theta}};
  if (rope.scaling != RopeSettings::Scaling::none) json.set("factor", rope.factor);
  if (rope.scaling == RopeSettings::Scaling::llama3) {
    json.set("low_freq_factor", rope.low_frequency_factor);
    json.set("high_freq_factor", rope.high_frequency_factor);
    json.set("original_max_position_embeddings", rope.original_context);
  }
  return json;
}

}  // namespace

const Family& find_family(std::string_view name) {
  const auto same_letter = [](unsigned char given, char known) {
    return (given >= 'A' && given <= 'Z' ? given + ('a' - 'A') : given) == known;
  };
  std::string names;
  for (const Family& family : kFamilies) {
    if (std::ranges::equal(name, family.name, same_letter)) return family;
    names += concat(names.empty() ? "" : ", ", family.name);
  }
  fail(ErrorKind::unsupported, "unknown architecture ", quote(name), "; Lacuna runs ", names);
}

ModelConfig read_config(const JsonField& json) {
  ModelConfig config;
  config.family = &find_family(json["model_type"].string("llama"));
  refuse_other_mathematics(json);
  config.heads = json["num_attention_heads"].count(1, kMaxHeadDim);
  config.kv_heads = count_or(json["num_key_value_heads"], 1, config.heads, config.heads);
  if (config.heads % config.kv_heads != 0) {
    json["num_key_value_heads"].reject(concat("a divisor of the ", config.heads, " heads"));
  }
  config.hidden_size = json["hidden_size"].count(2, kMaxWidth);
  config.feed_forward_size = json["intermediate_size"].count(2, kMaxWidth);
  config.vocabulary = json["vocab_size"].count(2, kMaxVocabulary);
  config.head_dim = count_or(json["head_dim"], 2, kMaxHeadDim, 0);
  config.trained_context = count_or(json["max_position_embeddings"], 1, INT32_MAX, 2048);
  config.norm_epsilon = static_cast<float>(positive_or(json["rms_norm_eps"], 1e-6));
  config.ties_embeddings = json["tie_word_embeddings"].boolean(config.family->ties_by_default);
  config.has_attention_bias = !config.family->has_qkv_bias && json["attention_bias"].boolean(false);
  config.has_feed_forward_bias = json["mlp_bias"].boolean(false);
  config.rope = read_rope(json, config);
  config.layers.resize(json["num_hidden_layers"].count(1, kMaxLayers));
  if (config.family->skips_rotary_layers) read_rotating_layers(json, config.layers);
  read_windows(json, config.family->window_rule, config.layers);
  return config;
}

Json write_config(const ModelConfig& config) {
  Json json = Json::Object{{"model_type", std::string(config.family->name)},
                           {"hidden_size", config.hidden_size},
                           {"intermediate_size", config.feed_forward_size},
                           {"num_hidden_layers", config.layers.size()},
                           {"num_attention_heads", config.heads},
                           {"num_key_value_heads", config.kv_heads},
                           {"head_dim", config.head_dim},
                           {"vocab_size", config.vocabulary},
                           {"max_position_embeddings", config.trained_context},
                           {"rms_norm_eps", Json::parse(number_text(config.norm_epsilon))},
                           {"tie_word_embeddings", config.ties_embeddings},
                           {"attention_bias", config.has_attention_bias},
                           {"mlp_bias", config.has_feed_forward_bias},
                           {"rope_parameters", write_rope(config.rope)}};
  Json::Array rotating;
  Json::Array types;
  size_t window = 0;
  for (const LayerSettings& layer : config.layers) {
    rotating.emplace_back(layer.rotates ? 1 : 0);
    types.emplace_back(layer.window == 0 ? "full_attention" : "sliding_attention");
    window = std::max(window, layer.window);
  }
  if (config.family->skips_rotary_layers) json.set("no_rope_layers", std::move(rotating));
  if (config.family->window_rule != WindowRule::never) {
    json.set("use_sliding_window", window != 0);
    json.set("sliding_window", window == 0 ? Json() : Json(window));
    if (window != 0) json.set("layer_types", std::move(types));
  }
  return json;
}

}  // namespace lacuna
