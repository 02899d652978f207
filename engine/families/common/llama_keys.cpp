#include "engine/families/common/llama_keys.h"

#include <algorithm>

namespace lacuna {
namespace {

Activation read_activation(ConfigReader& config, bool may_be_gelu) {
  if (may_be_gelu) {
    const std::string name = config["hidden_activation"].string("gelu_pytorch_tanh");
    config.settle("hidden_activation", name);
    if (name == "gelu_pytorch_tanh" || name == "gelu_new") return Activation::gelu_tanh;
  }
  for (const char* key : {"hidden_activation", "hidden_act", "activation", "activation_function"}) {
    const std::string name = config[key].string("silu");
    if (name != "silu" && name != "swish" && name != "swiglu") {
      fail(ErrorKind::unsupported, key, ": unknown activation ", quote(name), "; expected ",
           may_be_gelu ? "gelu_pytorch_tanh or " : "", "silu");
    }
  }
  return Activation::silu;
}

std::optional<size_t> unless_required(size_t usual) {
  return usual == 0 ? std::nullopt : std::optional(usual);
}

AttentionSpec read_heads(ConfigReader& config, size_t hidden_size, const LlamaDefaults& defaults) {
  const size_t heads =
      config.count("num_attention_heads", 1, kMaxHeadDim, unless_required(defaults.heads));
  // A null means a KV head for each head, in every family.
  const bool takes_usual = !config["num_key_value_heads"].stated() && defaults.kv_heads != 0 &&
                           heads % defaults.kv_heads == 0;
  const size_t kv_heads =
      config.count("num_key_value_heads", 1, heads, takes_usual ? defaults.kv_heads : heads);
  if (heads % kv_heads != 0) {
    config["num_key_value_heads"].reject(concat("a divisor of the ", heads, " heads"));
  }
  const uint64_t shown = config.hints().query_weights / hidden_size / heads;
  const bool is_shown = shown == config.hints().key_weights / hidden_size / kv_heads &&
                        shown != 0 && shown <= kMaxHeadDim;
  const size_t unstated = is_shown
                              ? static_cast<size_t>(shown)
                              : unless_required(defaults.head_dim).value_or(hidden_size / heads);
  return {heads, kv_heads, config.count("head_dim", 2, kMaxHeadDim, unstated)};
}

}  // namespace

ModelSpec read_llama_keys(ConfigReader& config, const LlamaDefaults& defaults) {
  ModelSpec spec;
  LayerSpec layer;
  layer.mlp().activation = read_activation(config, defaults.may_have_gelu);
  spec.hidden_size = config.count("hidden_size", 2, kMaxWidth);
  layer.mlp().width = config.count(defaults.width_key, 2, kMaxWidth);
  const size_t layers = config.count("num_hidden_layers", 1, kMaxLayers);
  layer.attention() = read_heads(config, spec.hidden_size, defaults);
  spec.vocabulary =
      config.count("vocab_size", 2, kMaxVocabulary, unless_required(defaults.vocabulary));
  spec.trained_context = config.count("max_position_embeddings", 1, INT32_MAX, defaults.context);
  spec.final_norm_epsilon = config.positive(defaults.epsilon_key, defaults.epsilon);
  layer.norm_epsilon = spec.final_norm_epsilon;
  spec.ties_embeddings =
      config.flag("tie_word_embeddings", defaults.ties_embeddings) && !config.hints().has_head;
  layer.attention().has_qkv_bias = config.flag("attention_bias", false);
  layer.attention().has_output_bias = layer.attention().has_qkv_bias;
  layer.mlp().has_bias = config.flag("mlp_bias", false);
  spec.layers.assign(layers, layer);
  if (defaults.rope) read_rope(config, *defaults.rope, spec);
  return spec;
}

std::vector<std::string_view> read_layer_types(
    ConfigReader& config, const ModelSpec& spec, std::initializer_list<std::string_view> known,
    const std::function<std::string_view(size_t layer)>& usual) {
  const std::vector<JsonField> stated = per_layer(config["layer_types"], spec);
  std::vector<std::string_view> types;
  Json::Array settled;
  for (size_t i = 0; i < spec.layers.size(); ++i) {
    const auto* type = std::ranges::find(known, stated.empty() ? usual(i) : stated[i].string());
    if (type == known.end()) refuse(stated.at(i));
    settled.emplace_back(std::string(types.emplace_back(*type)));
  }
  if (std::ranges::count(types, kFullAttention) != std::ssize(types) || !stated.empty()) {
    config.settle("layer_types", std::move(settled));
  }
  return types;
}

void read_windows(ConfigReader& config, const WindowDefaults& defaults, ModelSpec& spec) {
  const JsonField size = config["sliding_window"];
  const size_t window =
      defaults.is_on ? read_count(size, 1, INT32_MAX, size.stated() ? 0 : defaults.size) : 0;
  const std::string_view windowed = window == 0 ? kFullAttention : kSlidingAttention;
  const auto types = read_layer_types(config, spec, {kFullAttention, windowed}, [&](size_t layer) {
    return defaults.slides(layer) ? windowed : kFullAttention;
  });
  for (size_t i = 0; i < types.size(); ++i) {
    spec.layers[i].attention().window = types[i] == kSlidingAttention ? window : 0;
  }
  const bool has_window = std::ranges::count(types, kSlidingAttention) != 0;
  config.settle("use_sliding_window", has_window);
  config.settle("sliding_window", has_window ? Json(window) : Json());
}

void read_common_window(ConfigReader& config, size_t usual_size, ModelSpec& spec) {
  read_windows(config, {.is_on = true, .size = usual_size, .slides = [](size_t) { return true; }},
               spec);
}

void read_late_windows(ConfigReader& config, ModelSpec& spec) {
  const auto is_late = [&config](size_t layer) {
    return layer >= read_count(config["max_window_layers"], 0, INT32_MAX, 28);
  };
  read_windows(config, {config["use_sliding_window"].boolean(false), 4096, is_late}, spec);
}

}  // namespace lacuna
