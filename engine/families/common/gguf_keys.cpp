#include "engine/families/common/gguf_keys.h"

#include <algorithm>
#include <cmath>

#include "engine/families/common/llama_keys.h"
#include "formats/weights/codec.h"

namespace lacuna {
namespace {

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

double read_yarn_amplitude(const GgufKeys& gguf, double factor) {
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

void translate_yarn(const GgufKeys& gguf, double factor, Json& rope) {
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
Json translate_rope(const GgufKeys& gguf) {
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

}  // namespace

bool GgufKeys::has_tensor(std::string_view ending) const {
  return std::ranges::any_of(file_.tensors, [&](auto& one) { return one.name.ends_with(ending); });
}

const GgufTensor* GgufKeys::tensor(std::string_view name) const {
  const auto found = std::ranges::find(file_.tensors, name, &GgufTensor::name);
  return found == file_.tensors.end() ? nullptr : &*found;
}

size_t GgufKeys::of_layer(std::string_view key, size_t layer) const {
  const JsonField field = (*this)[key];
  if (!field.is<Json::Array>()) return count(key);
  if (layer >= field.array().size()) field.reject("a value for each layer");
  const JsonField item(field.array()[layer], field.path());
  return item.is<bool>() ? (item.boolean(false) ? 1 : 0) : item.count(0, INT32_MAX);
}

size_t GgufKeys::most_of_any_layer(std::string_view key) const {
  size_t most = 0;
  for (size_t layer = 0; layer < layers; ++layer) most = std::max(most, of_layer(key, layer));
  return most;
}

void GgufKeys::copy(std::string_view key, const char* target) {
  if ((*this)[key].present()) config.set(target, (*this)[key].value());
}

void GgufKeys::set_layer_types(const std::function<std::string_view(size_t layer)>& type_of) {
  Json::Array types;
  for (size_t layer = 0; layer < layers; ++layer) types.emplace_back(std::string(type_of(layer)));
  config.set("layer_types", std::move(types));
}

void GgufKeys::rename_if_present(const TensorName& module, const char* name) {
  if (has_tensor(concat(name, ".weight"))) renamed[&module] = name;
}

void translate_common_keys(GgufKeys& gguf) {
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

bool has_window(const GgufKeys& gguf) {
  const size_t window = gguf.count(kWindow, 0);
  return window != 0 && window < gguf.count("context_length");
}

void refuse_window(GgufKeys& gguf) {
  if (has_window(gguf)) refuse(gguf[kWindow]);
}

void translate_common_window(GgufKeys& gguf) {
  if (gguf.count(kWindow, 0) != 0) gguf.copy(kWindow, "sliding_window");
}

/// The pattern is a list, or else the period of the global layers.
bool slides(const GgufKeys& gguf, size_t layer) {
  if (gguf.count(kWindow, 0) == 0) return false;
  if (gguf[kWindowPattern].is<Json::Array>()) return gguf.of_layer(kWindowPattern, layer) != 0;
  return (layer + 1) % read_count(gguf[kWindowPattern], 1, INT32_MAX, 6) != 0;
}

void translate_window_layers(GgufKeys& gguf) {
  translate_common_window(gguf);
  gguf.set_layer_types(
      [&](size_t layer) { return slides(gguf, layer) ? kSlidingAttention : kFullAttention; });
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

}  // namespace lacuna
