#include "engine/families/llama_keys.h"

#include <algorithm>

namespace lacuna {
namespace {

using Scaling = RopeSpec::Scaling;

constexpr std::pair<std::string_view, Scaling> kRopeTypes[] = {
    {"default", Scaling::none}, {"linear", Scaling::linear}, {"llama3", Scaling::llama3}};

RopeSpec read_rope(ConfigReader& config, double default_theta, size_t trained_context) {
  // As in transformers, rope_scaling outranks rope_parameters, and both outrank the top level.
  const JsonField group = config["rope_scaling"].or_else(config["rope_parameters"]);
  const auto setting = [&](const char* key) {
    return group[key].or_else(config[key]).or_else(config["rope_parameters"][key]);
  };
  const JsonField partial = setting("partial_rotary_factor");
  if (read_positive(partial, 1) != 1) refuse(partial);
  for (const char* layer_type : {"full_attention", "sliding_attention"}) {
    if (group[layer_type].present()) refuse(group[layer_type]);
  }

  const JsonField type = group["rope_type"].or_else(group["type"]);
  const std::string name = type.string("default");
  const auto* known = std::ranges::find(kRopeTypes, name, [](auto row) { return row.first; });
  if (known == std::end(kRopeTypes)) {
    fail(ErrorKind::unsupported, type.path(), ": the rope type ", quote(name),
         " is not implemented; expected default, linear or llama3");
  }
  RopeSpec rope{.theta = read_positive(setting("rope_theta"), default_theta),
                .scaling = known->second};
  Json settled = Json::Object{{"rope_type", name}, {"rope_theta", rope.theta}};
  const auto factor = [&](const char* key) {
    const double value = read_positive(group[key]);
    settled.set(key, value);
    return value;
  };
  if (rope.scaling != Scaling::none) rope.factor = factor("factor");
  if (rope.scaling == Scaling::llama3) {
    rope.low_frequency_factor = factor("low_freq_factor");
    rope.high_frequency_factor = factor("high_freq_factor");
    if (rope.high_frequency_factor < rope.low_frequency_factor) {
      group["high_freq_factor"].reject("at least low_freq_factor");
    }
    rope.original_context =
        read_count(setting("original_max_position_embeddings"), 1, INT32_MAX, trained_context);
    settled.set("original_max_position_embeddings", rope.original_context);
  }
  config.settle("rope_parameters", std::move(settled));
  return rope;
}

void expect_silu(ConfigReader& config) {
  for (const char* key : {"hidden_act", "activation", "hidden_activation", "activation_function"}) {
    const std::string name = config[key].string("silu");
    if (name != "silu" && name != "swish" && name != "swiglu") {
      fail(ErrorKind::unsupported, key, ": unknown activation ", quote(name), "; expected silu");
    }
  }
}

AttentionSpec read_heads(ConfigReader& config, size_t hidden_size, size_t usual_kv_heads) {
  const size_t heads = config.count("num_attention_heads", 1, kMaxHeadDim);
  // A null means a KV head for each head, in every family.
  const bool takes_usual =
      !config["num_key_value_heads"].stated() && usual_kv_heads != 0 && heads % usual_kv_heads == 0;
  const size_t kv_heads =
      config.count("num_key_value_heads", 1, heads, takes_usual ? usual_kv_heads : heads);
  if (heads % kv_heads != 0) {
    config["num_key_value_heads"].reject(concat("a divisor of the ", heads, " heads"));
  }
  const uint64_t shown = config.hints().query_weights / hidden_size / heads;
  const bool is_shown = shown == config.hints().key_weights / hidden_size / kv_heads &&
                        shown != 0 && shown <= kMaxHeadDim;
  const size_t unstated = is_shown ? static_cast<size_t>(shown) : hidden_size / heads;
  return {heads, kv_heads, config.count("head_dim", 2, kMaxHeadDim, unstated)};
}

}  // namespace

ModelSpec read_llama_keys(ConfigReader& config, LlamaDefaults defaults) {
  expect_silu(config);
  ModelSpec spec;
  LayerSpec layer;
  spec.hidden_size = config.count("hidden_size", 2, kMaxWidth);
  layer.feed_forward.width = config.count("intermediate_size", 2, kMaxWidth);
  const size_t layers = config.count("num_hidden_layers", 1, kMaxLayers);
  layer.attention = read_heads(config, spec.hidden_size, defaults.kv_heads);
  spec.vocabulary = config.count("vocab_size", 2, kMaxVocabulary);
  spec.trained_context = config.count("max_position_embeddings", 1, INT32_MAX, defaults.context);
  spec.final_norm_epsilon = layer.norm_epsilon = config.positive("rms_norm_eps", 1e-6F);
  spec.ties_embeddings =
      config.flag("tie_word_embeddings", defaults.ties_embeddings) && !config.hints().has_head;
  layer.attention.has_qkv_bias = config.flag("attention_bias", false);
  layer.attention.has_output_bias = layer.attention.has_qkv_bias;
  layer.feed_forward.has_bias = config.flag("mlp_bias", false);
  layer.attention.rope = read_rope(config, defaults.rope_theta, spec.trained_context);
  spec.layers.assign(layers, layer);
  return spec;
}

void read_windows(ConfigReader& config, const WindowDefaults& defaults, ModelSpec& spec) {
  const JsonField size = config["sliding_window"];
  const size_t window =
      defaults.is_on ? read_count(size, 1, INT32_MAX, size.stated() ? 0 : defaults.size) : 0;
  const std::vector<JsonField> types = per_layer(config["layer_types"], spec);
  Json::Array settled_types;
  bool has_window = false;
  for (size_t i = 0; i < spec.layers.size(); ++i) {
    const bool slides = types.empty() ? defaults.slides(i) && window != 0
                                      : types[i].string() == "sliding_attention";
    if (!types.empty() && (slides ? window == 0 : types[i].string() != "full_attention")) {
      refuse(types[i]);
    }
    spec.layers[i].attention.window = slides ? window : 0;
    settled_types.emplace_back(slides ? "sliding_attention" : "full_attention");
    has_window |= slides;
  }
  config.settle("use_sliding_window", has_window);
  config.settle("sliding_window", has_window ? Json(window) : Json());
  if (has_window) config.settle("layer_types", std::move(settled_types));
}

void read_late_windows(ConfigReader& config, ModelSpec& spec) {
  const auto is_late = [&config](size_t layer) {
    return layer >= read_count(config["max_window_layers"], 0, INT32_MAX, 28);
  };
  read_windows(config, {config["use_sliding_window"].boolean(false), 4096, is_late}, spec);
}

}  // namespace lacuna
