#include "engine/families/common/rope_keys.h"

#include <algorithm>
#include <cmath>

namespace lacuna {
namespace {

using Scaling = RopeSpec::Scaling;

constexpr std::pair<std::string_view, Scaling> kRopeTypes[] = {
    {"default", Scaling::none},      {"linear", Scaling::linear},
    {"llama3", Scaling::llama3},     {"yarn", Scaling::yarn},
    {"longrope", Scaling::longrope}, {"proportional", Scaling::proportional}};

constexpr const char* kOriginalContext = "original_max_position_embeddings";

/// As in transformers, a type passes over those of the others.
constexpr std::string_view kRopeKeys[] = {
    "rope_type", "type", "rope_theta", "partial_rotary_factor", "factor", kOriginalContext,
    "low_freq_factor", "high_freq_factor", "beta_fast", "beta_slow", "truncate", "mscale",
    "mscale_all_dim", "attention_factor", "attn_factor", "short_factor", "long_factor",
    "llama_4_scaling_beta",
    // These share the channels among an image's axes, which in a text all have one position.
    "mrope_section", "mrope_interleaved",
    // These only tell of the training.
    "finetuned", "max_position_embeddings"};

void refuse_unknown_keys(const JsonField& group,
                         std::initializer_list<std::string_view> also_known = {}) {
  if (!group.present()) return;
  for (const auto& [key, value] : group.object()) {
    if (value.is_null() || std::ranges::count(kRopeKeys, key) != 0 ||
        std::ranges::count(also_known, key) != 0) {
      continue;
    }
    if (key == "extrapolation_factor" && group[key].number() == 1) continue;
    refuse_unknown(group[key]);
  }
}

/// Where the keys of one embedding are.
struct RopeKeys {
  JsonField group;
  JsonField theta;  ///< These three stand in for what the group lacks.
  JsonField fraction;
  JsonField original_context;
};

class RopeReader {
 public:
  RopeReader(const RopeKeys& keys, const RopeDefaults& defaults, size_t trained_context)
      : group_(keys.group), trained_context_(static_cast<double>(trained_context)) {
    read_type(defaults);
    rope_.theta = positive("rope_theta", read_positive(keys.theta, defaults.theta));
    read_fraction(group_["partial_rotary_factor"].or_else(keys.fraction), defaults);
    refuse_unknown_keys(group_);
    const JsonField growth = group_["llama_4_scaling_beta"];
    if (growth.present()) settled_.set("llama_4_scaling_beta", growth.number(0, 1000));
    const Scaling scaling = rope_.scaling;
    if (scaling == Scaling::llama3 || scaling == Scaling::yarn || scaling == Scaling::longrope ||
        growth.present()) {
      rope_.original_context =
          read_count(keys.original_context.or_else(group_[kOriginalContext]), 1, INT32_MAX,
                     defaults.original_context != 0 ? defaults.original_context : trained_context);
      settled_.set(kOriginalContext, rope_.original_context);
    }
    if (scaling == Scaling::linear) rope_.factor = positive("factor");
    if (scaling == Scaling::proportional) rope_.factor = positive("factor", 1);
    if (scaling == Scaling::llama3) read_llama3();
    if (scaling == Scaling::yarn) read_yarn();
    if (scaling == Scaling::longrope) read_longrope();
  }

  [[nodiscard]] const Json& settled() const { return settled_; }

  void give_to(AttentionSpec& attention) const {
    const size_t channels = rope_.paired_channels(attention.head_dim);
    if (channels != attention.head_dim && (channels == 0 || channels % 2 != 0)) {
      fail(ErrorKind::unsupported, "partial_rotary_factor leaves ", channels,
           " channels of a head to turn; expected an even number");
    }
    for (const char* key : {"short_factor", "long_factor"}) {
      if (rope_.scaling != Scaling::longrope || group_[key].array().size() == channels / 2)
        continue;
      group_[key].reject(concat("a list of ", channels / 2, " factors"));
    }
    attention.rope = rope_;
  }

 private:
  double positive(const char* key, std::optional<double> fallback = std::nullopt) {
    const double value = read_positive(group_[key], fallback);
    settled_.set(key, value);
    return value;
  }

  /// transformers takes a 0 here for a key that is absent.
  [[nodiscard]] double unless_zero(const char* key, double fallback) const {
    return group_[key].present() && group_[key].number() != 0 ? read_positive(group_[key])
                                                              : fallback;
  }

  void read_type(const RopeDefaults& defaults) {
    const JsonField type = group_["rope_type"].or_else(group_["type"]);
    std::string name = type.string("default");
    if (defaults.yarn_is_longrope && group_["long_factor"].present() &&
        (name == "yarn" || name == "su")) {
      name = "longrope";
    }
    std::string names;
    for (const auto& [known, scaling] : kRopeTypes) {
      names += concat(names.empty() ? "" : ", ", known);
      if (name != known) continue;
      rope_.scaling = scaling;
      return settled_.set("rope_type", name);
    }
    fail(ErrorKind::unsupported, type.path(), ": the rope type ", quote(name),
         " is not implemented; expected one of ", names);
  }

  void read_fraction(const JsonField& field, const RopeDefaults& defaults) {
    rope_.fraction = read_positive(field, defaults.fraction.value_or(1));
    if (defaults.partial_is_proportional && rope_.scaling == Scaling::none && rope_.fraction != 1) {
      rope_.scaling = Scaling::proportional;
      settled_.set("rope_type", "proportional");
    }
    const bool may_be_partial = defaults.fraction || rope_.scaling == Scaling::proportional;
    if (rope_.fraction != 1 && !may_be_partial) refuse(field);
    if (rope_.fraction > 1) field.reject("at most 1");
    if (may_be_partial) settled_.set("partial_rotary_factor", rope_.fraction);
  }

  void read_llama3() {
    rope_.factor = positive("factor");
    rope_.low_frequency_factor = positive("low_freq_factor");
    rope_.high_frequency_factor = positive("high_freq_factor");
    if (rope_.high_frequency_factor < rope_.low_frequency_factor) {
      group_["high_freq_factor"].reject("at least low_freq_factor");
    }
  }

  double read_stretch() {
    return positive("factor", trained_context_ / static_cast<double>(rope_.original_context));
  }

  void read_yarn() {
    rope_.factor = read_stretch();
    rope_.low_frequency_factor = unless_zero("beta_slow", 1);
    rope_.high_frequency_factor = unless_zero("beta_fast", 32);
    rope_.blends_whole_pairs = group_["truncate"].boolean(true);
    settled_.set("beta_slow", rope_.low_frequency_factor);
    settled_.set("beta_fast", rope_.high_frequency_factor);
    settled_.set("truncate", rope_.blends_whole_pairs);
    const double usual =
        yarn_amplitude(rope_.factor, unless_zero("mscale", 0), unless_zero("mscale_all_dim", 0));
    // vLLM's key, with which DeepSeek's distillation of Qwen3 cancels the usual amplitude.
    const double correction = read_positive(group_["attn_factor"], 1);
    rope_.amplitude = static_cast<float>(positive("attention_factor", usual * correction));
  }

  void read_longrope() {
    const double stretch = std::max(read_stretch(), 1.0);
    const auto original = static_cast<double>(std::max<size_t>(rope_.original_context, 2));
    rope_.amplitude = static_cast<float>(
        positive("attention_factor", std::sqrt(1 + std::log(stretch) / std::log(original))));
    const auto factors = [this](const char* key) {
      std::vector<float> list;
      for (const JsonField& item : group_[key].items(kMaxHeadDim)) {
        list.push_back(static_cast<float>(read_positive(item)));
      }
      settled_.set(key, group_[key].array());
      return list;
    };
    rope_.short_factors = factors("short_factor");
    rope_.long_factors = factors("long_factor");
  }

  JsonField group_;
  double trained_context_;
  RopeSpec rope_;
  Json settled_;
};

}  // namespace

double yarn_amplitude(double factor, double mscale, double mscale_all_dim) {
  const auto amplitude = [factor](double strength) {
    return 1 + 0.1 * strength * std::log(std::max(factor, 1.0));
  };
  return mscale * mscale_all_dim != 0 ? amplitude(mscale) / amplitude(mscale_all_dim)
                                      : amplitude(1);
}

void read_rope(ConfigReader& config, const RopeDefaults& defaults, ModelSpec& spec) {
  // As in transformers, rope_scaling outranks rope_parameters, and both outrank the top level.
  const Json usual = Json::parse(defaults.parameters);
  const JsonField parameters = config["rope_parameters"];
  const JsonField group = config["rope_scaling"].or_else(parameters).or_else(JsonField(usual));
  for (const char* layer_type : {"full_attention", "sliding_attention"}) {
    if (group[layer_type].present()) refuse(group[layer_type]);
  }
  const auto elsewhere = [&](const char* key) { return config[key].or_else(parameters[key]); };
  const RopeReader reader({group, elsewhere("rope_theta"), elsewhere("partial_rotary_factor"),
                           config[kOriginalContext]},
                          defaults, spec.trained_context);
  for (LayerSpec& layer : spec.layers) reader.give_to(layer.attention());
  config.settle("rope_parameters", reader.settled());
}

void read_rope_by_layer_type(ConfigReader& config, const RopeDefaults& sliding,
                             const RopeDefaults& full, ModelSpec& spec) {
  const JsonField parameters = config["rope_parameters"];
  const bool is_by_layer =
      parameters["full_attention"].or_else(parameters["sliding_attention"]).present();
  const JsonField type = parameters["rope_type"].or_else(parameters["type"]);
  if (is_by_layer ? type.string("default") != "default"
                  : type.or_else(parameters["rope_theta"]).present()) {
    parameters.reject("settings for full_attention and for sliding_attention");
  }
  refuse_unknown_keys(parameters, {"full_attention", "sliding_attention"});
  Json settled;
  for (const bool slides : {true, false}) {
    const RopeDefaults& defaults = slides ? sliding : full;
    const char* layer_type = slides ? "sliding_attention" : "full_attention";
    const Json usual = Json::parse(defaults.parameters);
    const JsonField own = parameters[layer_type].or_else(JsonField(usual));
    // Older configs have the global layers' keys at the top level.
    const JsonField group = slides ? own : config["rope_scaling"].or_else(own);
    const JsonField theta =
        own["rope_theta"].or_else(config[slides ? "rope_local_base_freq" : "rope_theta"]);
    const RopeReader reader(
        {group, theta, config["partial_rotary_factor"], group[kOriginalContext]}, defaults,
        spec.trained_context);
    for (LayerSpec& layer : spec.layers) {
      if (layer.find_attention() == nullptr || (layer.attention().window != 0) != slides) continue;
      reader.give_to(layer.attention());
    }
    settled.set(layer_type, reader.settled());
  }
  config.settle("rope_parameters", std::move(settled));
}

}  // namespace lacuna
