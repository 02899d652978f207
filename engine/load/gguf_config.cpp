#include "engine/load/gguf_config.h"

#include <algorithm>
#include <cmath>

#include "engine/families/lfm_keys.h"
#include "formats/weights/codec.h"

namespace lacuna {
namespace {

/// The keys of one architecture, and the config that is made of them.
class Translation {
 public:
  Translation(const GgufFile& file, std::string architecture)
      : file_(file), prefix_(std::move(architecture) + '.') {}

  JsonField operator[](std::string_view key) const {
    return JsonField(file_.metadata)[concat(prefix_, key)];
  }

  /// Whether a tensor's name ends so.
  [[nodiscard]] bool has_tensor(std::string_view ending) const {
    return std::ranges::any_of(file_.tensors,
                               [&](auto& one) { return one.name.ends_with(ending); });
  }
  [[nodiscard]] const GgufTensor* tensor(std::string_view name) const {
    const auto found = std::ranges::find(file_.tensors, name, &GgufTensor::name);
    return found == file_.tensors.end() ? nullptr : &*found;
  }

  [[nodiscard]] size_t count(std::string_view key) const {
    return (*this)[key].count(0, INT32_MAX);
  }
  [[nodiscard]] size_t count(std::string_view key, size_t fallback) const {
    return read_count((*this)[key], 0, INT32_MAX, fallback);
  }
  /// A key may have one number for all layers, or a list.
  [[nodiscard]] size_t of_layer(std::string_view key, size_t layer) const {
    const JsonField field = (*this)[key];
    if (!field.is<Json::Array>()) return count(key);
    if (layer >= field.array().size()) field.reject("a value for each layer");
    const JsonField item(field.array()[layer], field.path());
    return item.is<bool>() ? (item.boolean(false) ? 1 : 0) : item.count(0, INT32_MAX);
  }
  [[nodiscard]] size_t most_of_any_layer(std::string_view key) const {
    size_t most = 0;
    for (size_t layer = 0; layer < layers; ++layer) most = std::max(most, of_layer(key, layer));
    return most;
  }

  void copy(std::string_view key, const char* target) {
    if ((*this)[key].present()) config.set(target, (*this)[key].value());
  }
  void set_layer_types(const std::function<std::string_view(size_t layer)>& type_of) {
    Json::Array types;
    for (size_t layer = 0; layer < layers; ++layer) types.emplace_back(std::string(type_of(layer)));
    config.set("layer_types", std::move(types));
  }

  size_t layers = 0;
  size_t head_dim = 0;
  Json config;

 private:
  const GgufFile& file_;
  std::string prefix_;
};

constexpr const char* kKvHeads = "attention.head_count_kv";
constexpr const char* kWindow = "attention.sliding_window";
constexpr const char* kWindowPattern = "attention.sliding_window_pattern";
constexpr const char* kAmplitude = "rope.scaling.attn_factor";

/// Each frequency of rotary embedding is divided by one of these.
Json::Array read_rope_factors(const GgufTensor& tensor, double stretch) {
  if (tensor.rows != 1 || tensor.cols > kMaxHeadDim) {
    fail(ErrorKind::malformed, "tensor ", quote(tensor.name), " is no list of rope factors");
  }
  PackedTensor packed(tensor.type->encoding, 1, tensor.cols);
  repack_row(*tensor.type, tensor.row(0), packed, 0);
  std::vector<float> factors(tensor.cols);
  decode(packed.view(), 0, 0, factors.size(), factors.data());
  Json::Array list;
  // A pair that does not turn has 1e30, which is also the most that a config may state.
  for (const float factor : factors) list.emplace_back(std::min(factor * stretch, 1e30));
  return list;
}

double read_yarn_amplitude(const Translation& gguf, double factor) {
  const auto strength = [](const JsonField& field, double fallback) {
    return field.present() ? field.number(0, 100) : fallback;
  };
  const JsonField damping = gguf["rope.scaling.yarn_log_multiplier"];
  const double usual =
      yarn_amplitude(factor, strength(gguf["rope.scaling.mscale"], damping.present() ? 1 : 0),
                     strength(damping.or_else(gguf["rope.scaling.mscale_all_dim"]), 0));
  // The converter writes either of a config's `attention_factor` and `attn_factor` here. The second
  // is a correction, which shows in that it cancels the usual amplitude.
  const double stated = read_positive(gguf["rope.scaling.yarn_attn_factor"], usual);
  return std::abs(stated * usual - 1) < 1e-6 ? 1 : stated;
}

void translate_yarn(const Translation& gguf, double factor, Json& rope) {
  rope.set("rope_type", "yarn");
  for (const char* key : {"beta_fast", "beta_slow", "truncate"}) {
    // Ollama leaves out the "yarn_".
    const JsonField field =
        gguf[concat("rope.scaling.yarn_", key)].or_else(gguf[concat("rope.scaling.", key)]);
    if (field.present()) rope.set(key, field.value());
  }
  rope.set("attention_factor",
           read_yarn_amplitude(gguf, factor) * read_positive(gguf[kAmplitude], 1));
}

/// Of all layers, or of the global ones.
Json translate_rope(const Translation& gguf) {
  Json rope = Json::Object{{"rope_theta", read_positive(gguf["rope.freq_base"], 10000)}};
  rope.set("partial_rotary_factor",
           static_cast<double>(gguf.count("rope.dimension_count", gguf.head_dim)) /
               static_cast<double>(gguf.head_dim));
  rope.set("original_max_position_embeddings",
           gguf.count("rope.scaling.original_context_length", gguf.count("context_length")));
  const JsonField type = gguf["rope.scaling.type"];
  const std::string name = type.string("linear");
  if (name != "none" && name != "linear" && name != "yarn" && name != "longrope") refuse(type);
  const JsonField stated = gguf["rope.scaling.factor"].or_else(gguf["rope.scale_linear"]);
  const bool is_stretched = name != "none" && stated.present() && stated.number() != 0;
  const double factor = is_stretched ? read_positive(stated) : 1;
  rope.set("factor", factor);
  rope.set("rope_type", factor == 1 ? "default" : "linear");
  if (name == "yarn") translate_yarn(gguf, factor, rope);

  // LongRoPE can say what any list of factors does, such as that of Llama 3's scaling.
  const GgufTensor* common = gguf.tensor(kRopeFactors);
  const GgufTensor* short_ones = common != nullptr ? common : gguf.tensor(kShortRopeFactors);
  const GgufTensor* long_ones = common != nullptr ? common : gguf.tensor(kLongRopeFactors);
  if (short_ones == nullptr && long_ones == nullptr) {
    if (name != "yarn" && read_positive(gguf[kAmplitude], 1) != 1) refuse(gguf[kAmplitude]);
    return rope;
  }
  if (short_ones == nullptr || long_ones == nullptr) {
    fail(ErrorKind::malformed, "it has only one of rope_factors_short and rope_factors_long");
  }
  if (name == "yarn") refuse(type);
  rope.set("rope_type", "longrope");
  rope.set("short_factor", read_rope_factors(*short_ones, name == "linear" ? factor : 1));
  rope.set("long_factor", read_rope_factors(*long_ones, name == "linear" ? factor : 1));
  rope.set("attention_factor", read_positive(gguf[kAmplitude], 1));
  return rope;
}

/// A key that starts so changes the mathematics, and must be among the known ones.
constexpr std::string_view kMathematics[] = {
    "activation.",  "attention.",        "attn_",       "embedding_scale",
    "expert_count", "hyper_connection.", "logit_scale", "loop.",
    "ple.",         "residual_scale",    "rope",        "shortconv.",
    "ssm.",         "swiglu_",           "swin_norm",   "use_parallel_residual"};

struct KnownKey {
  std::string_view name;
  std::string_view architectures = {};  ///< If any, a word for each that may have it.
  std::optional<double> only_value = std::nullopt;
};

constexpr KnownKey kKnownKeys[] = {
    {"attention.causal"},
    {"attention.head_count"},
    {kKvHeads},
    {"attention.key_length"},
    {"attention.key_length_swa"},
    {"attention.layer_norm_rms_epsilon"},
    {"attention.rope_pattern", "smollm3"},
    {"attention.shared_kv_layers", "gemma4"},
    {kWindow},
    {kWindowPattern, "gemma3 gemma4 lfm3"},
    {"attention.temperature_scale", "mistral3"},
    {"attention.value_length"},
    {"rope.dimension_count"},
    {"rope.dimension_count_swa"},
    {"rope.freq_base"},
    {"rope.freq_base_swa"},
    {"rope.scale_linear"},
    {"rope.scaling.alpha", {}, 0},
    {kAmplitude},
    {"rope.scaling.factor"},
    {"rope.scaling.original_context_length"},
    {"rope.scaling.type"},
    {"rope.scaling.yarn_attn_factor"},
    {"rope.scaling.yarn_beta_fast"},
    {"rope.scaling.yarn_beta_slow"},
    {"rope.scaling.yarn_ext_factor", {}, 1},
    {"rope.scaling.yarn_log_multiplier"},
    {"rope.scaling.yarn_truncate"},
    {"shortconv.l_cache"},
    {"ssm.conv_kernel"},
    {"ssm.group_count"},
    {"ssm.inner_size"},
    {"ssm.state_size"},
    {"ssm.time_step_rank"},
    // Ollama's.
    {"rope.scaling.beta_fast"},
    {"rope.scaling.beta_slow"},
    {"rope.scaling.extrapolation_factor", {}, 1},
    {"rope.scaling.mscale"},
    {"rope.scaling.mscale_all_dim"},
    {"rope.scaling_beta", "mistral3"},
    // These repeat what another key or the tensors say.
    {"attention.head_dim"},
    {"attention.layer_norm_epsilon"},
    {"attention.recurrent_layers"},
    {"attention.value_length_swa"},
    // These share the channels among an image's axes, which in a text all have one position.
    {"rope.dimension_sections"},
    {"rope.mrope_interleaved"},
    {"rope.mrope_section"},
    {"rope.section_order"},
    // These have no effect in llama.cpp or in transformers.
    {"attn_logit_softcapping", "gemma3 gemma4"},
    {"rope.scaling.finetuned"},
};

bool is_known(std::string_view key, const JsonField& field, std::string_view architecture) {
  const auto* known = std::ranges::find(kKnownKeys, key, &KnownKey::name);
  if (known == std::end(kKnownKeys)) return false;
  if (known->only_value && field.number() != *known->only_value) return false;
  return known->architectures.empty() ||
         known->architectures.find(architecture) != std::string_view::npos;
}

/// llama.cpp's way to say that a model lacks something.
bool is_off(const JsonField& field) {
  if (field.is<bool>()) return !field.boolean(false);
  return (field.is<int64_t>() || field.is<double>()) && field.number() == 0;
}

void refuse_unknown_mathematics(const GgufFile& file, std::string_view architecture) {
  const JsonField metadata(file.metadata);
  const std::string prefix = concat(architecture, '.');
  for (const auto& [name, value] : metadata.object()) {
    const JsonField field(value, name);
    // The weights of such a file are for inputs that are rotated first.
    if (name.starts_with("prism.hadamard.")) refuse_unknown(field);
    if (!name.starts_with(prefix)) continue;
    const std::string_view key = std::string_view(name).substr(prefix.size());
    const auto starts_key = [key](std::string_view start) { return key.starts_with(start); };
    if (std::ranges::none_of(kMathematics, starts_key) || is_known(key, field, architecture)) {
      continue;
    }
    if (key.starts_with("rope") || !is_off(field)) refuse_unknown(field);
  }
}

/// They leave out settings that Ollama has in its code, and would run wrongly.
void refuse_ollamas_own_form(const Translation& gguf, const GgufFile& file) {
  const auto refuse_for = [](std::string_view sign) {
    fail(ErrorKind::unsupported, "it is in Ollama's own form, with ", sign,
         "; use a GGUF file that was made for llama.cpp");
  };
  for (const char* key :
       {"rope.global.freq_base", "rope.local.freq_base", "ssm.v_head_reordered"}) {
    if (gguf[key].present()) refuse_for(gguf[key].path());
  }
  const auto is_of_tower = [](const GgufTensor& tensor) { return tensor.name.starts_with("v."); };
  if (std::ranges::any_of(file.tensors, is_of_tower)) refuse_for("a vision tower inside");
}

void translate_common_keys(Translation& gguf) {
  const size_t blocks = gguf["block_count"].count(1, kMaxLayers);
  gguf.layers = blocks - read_count(gguf["nextn_predict_layers"], 0, blocks - 1, 0);
  const size_t hidden = gguf.count("embedding_length");
  const size_t heads = std::max<size_t>(gguf.most_of_any_layer("attention.head_count"), 1);
  gguf.head_dim =
      read_count(gguf["attention.key_length"], 1, kMaxHeadDim, std::max<size_t>(hidden / heads, 1));
  if (!gguf["attention.causal"].boolean(true)) refuse(gguf["attention.causal"]);
  if (gguf.count("attention.value_length", gguf.head_dim) != gguf.head_dim) {
    refuse(gguf["attention.value_length"]);
  }
  const GgufTensor* embedding = gguf.tensor("token_embd.weight");
  if (embedding == nullptr) {
    fail(ErrorKind::malformed, "tensor token_embd.weight is missing",
         gguf.has_tensor("") ? "" : ": the file has no weights, and can only serve as a tokenizer");
  }
  Json& config = gguf.config;
  config.set("hidden_size", hidden);
  config.set("intermediate_size", gguf.of_layer("feed_forward_length", 0));
  config.set("num_hidden_layers", gguf.layers);
  config.set("num_attention_heads", heads);
  const size_t kv_heads = gguf[kKvHeads].present() ? gguf.most_of_any_layer(kKvHeads) : 0;
  config.set("num_key_value_heads", kv_heads != 0 ? kv_heads : heads);
  config.set("head_dim", gguf.head_dim);
  config.set("vocab_size", embedding->rows);
  config.set("max_position_embeddings", gguf.count("context_length"));
  for (const char* key : {"rms_norm_eps", "norm_eps"}) {
    config.set(key, read_positive(gguf["attention.layer_norm_rms_epsilon"]));
  }
  config.set("tie_word_embeddings", gguf.tensor("output.weight") == nullptr);
  config.set("attention_bias",
             gguf.has_tensor(".attn_q.bias") || gguf.has_tensor(".attn_qkv.bias"));
  config.set("mlp_bias", gguf.has_tensor(".ffn_down.bias"));
  gguf.copy("hidden_activation", "hidden_activation");
  config.set("rope_parameters", translate_rope(gguf));
  const JsonField cap = gguf["final_logit_softcapping"];
  if (cap.present() && cap.number() != 0) config.set("final_logit_softcapping", cap.value());
}

/// Whether the file states a window that a text can outgrow.
bool has_window(const Translation& gguf) {
  const size_t window = gguf.count(kWindow, 0);
  return window != 0 && window < gguf.count("context_length");
}

void refuse_window(Translation& gguf) {
  if (has_window(gguf)) refuse(gguf[kWindow]);
}

void translate_common_window(Translation& gguf) {
  if (gguf.count(kWindow, 0) != 0) gguf.copy(kWindow, "sliding_window");
}

void translate_llama(Translation& gguf) {
  if (!has_window(gguf)) return;
  gguf.config.set("model_type", "mistral");
  translate_common_window(gguf);
}

void translate_smollm3(Translation& gguf) {
  refuse_window(gguf);
  constexpr const char* kPattern = "attention.rope_pattern";
  if (!gguf[kPattern].present()) return;
  Json::Array rotates;
  for (size_t layer = 0; layer < gguf.layers; ++layer) {
    rotates.emplace_back(gguf.of_layer(kPattern, layer));
  }
  gguf.config.set("no_rope_layers", std::move(rotates));
}

void translate_mistral3(Translation& gguf) {
  if (has_window(gguf)) translate_common_window(gguf);
  Json rope = *gguf.config.find("rope_parameters");
  const JsonField growth = gguf["attention.temperature_scale"].or_else(gguf["rope.scaling_beta"]);
  if (growth.present()) rope.set("llama_4_scaling_beta", growth.value());
  gguf.config.set("rope_parameters", std::move(rope));
}

void translate_qwen35(Translation& gguf) {
  refuse_window(gguf);
  const size_t value_heads = gguf["ssm.time_step_rank"].count(1, INT32_MAX);
  gguf.config.set("linear_num_value_heads", value_heads);
  gguf.config.set("linear_num_key_heads", gguf.count("ssm.group_count"));
  gguf.config.set("linear_key_head_dim", gguf.count("ssm.state_size"));
  gguf.config.set("linear_value_head_dim", gguf.count("ssm.inner_size") / value_heads);
  gguf.config.set("linear_conv_kernel_dim", gguf.count("ssm.conv_kernel"));
  // The converter reorders the value heads. To undo that would cut through blocks of weights.
  gguf.config.set("linear_cycle_key_heads", value_heads != gguf.count("ssm.group_count"));
  gguf.set_layer_types([&](size_t layer) {
    const bool is_linear = gguf.tensor(concat("blk.", layer, ".ssm_out.weight")) != nullptr;
    return is_linear ? "linear_attention" : kFullAttention;
  });
}

/// The pattern is a list, or else the period of the global layers.
bool slides(const Translation& gguf, size_t layer) {
  if (gguf.count(kWindow, 0) == 0) return false;
  if (gguf[kWindowPattern].is<Json::Array>()) return gguf.of_layer(kWindowPattern, layer) != 0;
  return (layer + 1) % read_count(gguf[kWindowPattern], 1, INT32_MAX, 6) != 0;
}

void translate_window_layers(Translation& gguf) {
  translate_common_window(gguf);
  gguf.set_layer_types([&](size_t layer) {
    if (gguf[kKvHeads].present() && gguf.of_layer(kKvHeads, layer) == 0) return kConvolution;
    return slides(gguf, layer) ? kSlidingAttention : kFullAttention;
  });
  const size_t head_dim = gguf.count("attention.key_length_swa", gguf.head_dim);
  if (gguf.count("rope.dimension_count_swa", head_dim) != head_dim) {
    refuse(gguf["rope.dimension_count_swa"]);
  }
  const Json sliding =
      Json::Object{{"rope_theta", read_positive(gguf["rope.freq_base_swa"], 10000)}};
  gguf.config.set("rope_parameters",
                  Json::Object{{"full_attention", *gguf.config.find("rope_parameters")},
                               {"sliding_attention", sliding}});
}

void translate_gemma3(Translation& gguf) {
  translate_window_layers(gguf);
  // The file does not say. llama.cpp knows the 27B, which alone differs, by its layers.
  const size_t heads = gguf["attention.head_count"].count(1, INT32_MAX);
  gguf.config.set("query_pre_attn_scalar",
                  gguf.layers == 62 ? gguf.count("embedding_length") / heads : gguf.head_dim);
}

void translate_gemma4(Translation& gguf) {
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

void translate_convolutions(Translation& gguf) {
  gguf.config.set("conv_L_cache", gguf.count("shortconv.l_cache"));
  gguf.config.set("conv_bias", gguf.has_tensor(".shortconv.conv.bias"));
}

void translate_lfm2(Translation& gguf) {
  refuse_window(gguf);
  translate_convolutions(gguf);
  gguf.config.set("block_auto_adjust_ff_dim", false);
  gguf.set_layer_types([&](size_t layer) {
    return gguf.of_layer(kKvHeads, layer) == 0 ? kConvolution : kFullAttention;
  });
}

void translate_lfm3(Translation& gguf) {
  // In this family's config a fraction has another meaning, which GGUF gives in rope_freqs.
  if (gguf.count("rope.dimension_count", gguf.head_dim) != gguf.head_dim) {
    refuse(gguf["rope.dimension_count"]);
  }
  translate_convolutions(gguf);
  translate_window_layers(gguf);
  gguf.config.set("use_attention_gate", gguf.has_tensor(".attn_gate.weight"));
  gguf.config.set("use_sandwich_norm", gguf.has_tensor(".post_ffw_norm.weight"));
}

struct Architecture {
  std::string_view name;
  const char* family;
  void (*translate)(Translation& gguf);
  bool has_paired_rows = false;
};

constexpr Architecture kArchitectures[] = {
    {"gemma3", "gemma3", translate_gemma3},
    {"gemma4", "gemma4", translate_gemma4},
    {"lfm2", "lfm2", translate_lfm2},
    {"lfm3", "lfm3", translate_lfm3},
    {"llama", "llama", translate_llama, true},
    {"mistral3", "ministral3", translate_mistral3, true},
    {"phi3", "phi3", translate_common_window},
    {"qwen2", "qwen2", refuse_window},
    {"qwen3", "qwen3", refuse_window},
    {"qwen35", "qwen3_5", translate_qwen35},
    {"smollm3", "smollm3", translate_smollm3, true},
};

const Architecture& find_architecture(const JsonField& metadata) {
  const std::string& name = metadata["general.architecture"].string();
  if (name == "clip" || metadata["general.type"].string("model") == "mmproj") {
    fail(ErrorKind::unsupported, "it holds a vision tower (the architecture ", quote(name),
         "); name the GGUF file of the language model");
  }
  if (metadata["general.type"].string("model") == "adapter") {
    fail(ErrorKind::unsupported, "it holds an adapter; Lacuna takes those as PEFT's folders");
  }
  std::string names;
  for (const Architecture& known : kArchitectures) {
    if (known.name == name) return known;
    names += concat(names.empty() ? "" : ", ", known.name);
  }
  fail(ErrorKind::unsupported, "unknown architecture ", quote(name), "; in GGUF files Lacuna runs ",
       names);
}

}  // namespace

GgufConfig read_gguf_config(const GgufFile& file) {
  const Architecture& architecture = find_architecture(JsonField(file.metadata));
  Translation gguf(file, std::string(architecture.name));
  refuse_ollamas_own_form(gguf, file);
  refuse_unknown_mathematics(file, architecture.name);
  gguf.config.set("model_type", architecture.family);
  translate_common_keys(gguf);
  architecture.translate(gguf);
  return {std::move(gguf.config), gguf.count("block_count"), architecture.has_paired_rows};
}

}  // namespace lacuna
