#include "engine/load/repairs.h"

#include <algorithm>

#include "formats/base/error.h"

namespace lacuna {
namespace {

/// The specification's keys, and transformers' for the same things.
constexpr KeyAlias kRenamedKeys[] = {
    {"num_heads", "num_attention_heads"}, {"num_kv_heads", "num_key_value_heads"},
    {"num_layers", "num_hidden_layers"},  {"max_seq_len", "max_position_embeddings"},
    {"norm_eps", "rms_norm_eps"},
};

/// Keys stay as they are spelled, so that a message names what is in the file.
void overlay(Json& base, const JsonField& settings) {
  if (!settings.present()) return;
  // More keys than any config has: the rest are unknown ones, and `set` searches.
  if (settings.object().size() > 4096) settings.reject("at most 4096 keys");
  Json::Object members = *base.get<Json::Object>();
  for (const KeyAlias& key : kRenamedKeys) {
    if (!settings[key.usual].stated()) continue;
    std::erase_if(members, [&](const auto& member) { return member.first == key.alias; });
  }
  base = std::move(members);
  for (const auto& [key, value] : settings.object()) base.set(key, value);
}

/// tb-prune and the merge script write the number of tensors as the number of layers.
bool is_from_producer(const Archive& archive) {
  const JsonField layers = JsonField(archive.index)["config"]["num_layers"];
  return archive.index.is_null() ||
         ((layers.is<int64_t>() || layers.is<double>()) &&
          layers.number() == static_cast<double>(archive.tensors.size()));
}

/// What a version-1 file means where its config is silent.
Json unspoken_settings(const Inventory& inventory) {
  return Json::Object{{"num_hidden_layers", std::max<size_t>(inventory.layer_count(), 1)},
                      {"tie_word_embeddings", true}};
}

Json settings_of_index(const Archive& archive, const Inventory& inventory) {
  Json settings = unspoken_settings(inventory);
  const Json counted = *settings.find("num_hidden_layers");
  settings.set("sliding_window", Json());
  settings.set("num_key_value_heads", Json());
  settings.set("rms_norm_eps", 1e-5);
  overlay(settings, JsonField(archive.index)["config"]);
  if (is_from_producer(archive)) settings.set("num_layers", counted);
  return settings;
}

bool states_constants(const JsonField& config) {
  return config["rope_theta"].or_else(config["rope_parameters"]).present() &&
         config["norm_eps"].or_else(config["rms_norm_eps"]).present();
}

/// A config file without a head count only amends the index.
bool stands_alone(const JsonField& file) {
  return file["num_attention_heads"].or_else(file["num_heads"]).present();
}

Json settings_of_file(const std::filesystem::path& path, const Archive& archive,
                      const Inventory& inventory) {
  const Json json = Json::parse_file(path);
  return about(path.string(), [&] {
    const JsonField file(json);
    Json settings =
        stands_alone(file) ? unspoken_settings(inventory) : settings_of_index(archive, inventory);
    overlay(settings, file);
    return settings;
  });
}

class Chooser {
 public:
  Chooser(const Source& source, const Inventory& inventory)
      : archive_(source.archive),
        inventory_(inventory),
        family_(JsonField(archive_.index)["architecture"].string("llama")) {}

  std::optional<ModelSpec> try_file(const std::filesystem::path& path) {
    const Json settings = settings_of_file(path, archive_, inventory_);
    return try_spec(path.string(),
                    about(path.string(), [&] { return read_spec(JsonField(settings), hints()); }));
  }

  std::optional<ModelSpec> try_index() {
    const Json settings = settings_of_index(archive_, inventory_);
    if (!stands_alone(JsonField(settings))) {
      objections_.emplace_back("it has no config with head counts, which shapes cannot tell");
      return std::nullopt;
    }
    try {
      return try_spec("the config in the index", read_spec(JsonField(settings, "config"), hints()));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::malformed) throw;
      objections_.emplace_back(error.what());
      return std::nullopt;
    }
  }

  [[nodiscard]] std::string objections() const {
    std::string text;
    for (const std::string& objection : objections_) text += concat(objection, "; ");
    return text;
  }

  [[noreturn]] void give_up() const {
    // No config would mend a file that lacks tensors.
    ModelSpec plain;
    plain.ties_embeddings = true;
    plain.layers.resize(std::max<size_t>(inventory_.layer_count(), 1));
    inventory_.expect_all(plain);
    fail(ErrorKind::malformed, objections(), "pass the model's own config.json with `config_path`");
  }

 private:
  [[nodiscard]] TensorHints hints() const {
    TensorHints hints = inventory_.hints();
    hints.family = family_;
    hints.aliases = kRenamedKeys;
    return hints;
  }

  std::optional<ModelSpec> try_spec(const std::string& origin, ModelSpec spec) {
    const std::optional<std::string> contradiction = inventory_.contradiction(spec);
    if (!contradiction) return spec;
    objections_.push_back(concat(origin, " does not fit: ", *contradiction));
    return std::nullopt;
  }

  const Archive& archive_;
  const Inventory& inventory_;
  std::string family_;
  std::vector<std::string> objections_;
};

double rope_theta(const ModelSpec& model) {
  const auto layer = std::ranges::find_if(model.layers, &LayerSpec::find_attention);
  return (layer == model.layers.end() ? RopeSpec() : layer->find_attention()->rope).theta;
}

/// Null if the keys of a version-1 config say all about the model.
const char* obstacle_to_version_1(const ModelSpec& model) {
  if (model.lacks_head) return "no output head";
  if (!std::ranges::all_of(model.layers, &LayerSpec::find_attention)) return "recurrent layers";
  constexpr const char* kOtherLayers = "layers that are not LLaMA's";
  const AttentionSpec& first = *model.layers.front().find_attention();
  const auto* mlp = std::get_if<MlpSpec>(&model.layers.front().feed_forward);
  if (mlp == nullptr) return kOtherLayers;
  const LayerSpec plain{.mixer = AttentionSpec{.heads = first.heads,
                                               .kv_heads = first.kv_heads,
                                               .head_dim = first.head_dim,
                                               .rope = {.theta = first.rope.theta}},
                        .feed_forward = MlpSpec{.width = mlp->width},
                        .norm_epsilon = model.final_norm_epsilon};
  for (LayerSpec layer : model.layers) {
    AttentionSpec& attention = layer.attention();
    if (attention.window >= model.trained_context) attention.window = 0;
    if (attention.has_qkv_bias || mlp->has_bias) return "biases";
    if (attention.has_qk_norm) return "q/k norms";
    if (attention.rope.scaling != RopeSpec::Scaling::none) return "rope scaling";
    if (attention.window != 0 || !attention.rotates) {
      return "a sliding window, or layers without rotary embedding";
    }
    if (layer != plain || !model.names.fused.empty()) return kOtherLayers;
  }
  return model.embedding_scale != 1 || model.logit_scale != 1 ? "scaled embeddings or logits"
                                                              : nullptr;
}

}  // namespace

ModelSpec repair_spec(const Source& source, const Inventory& inventory,
                      const LoadOptions& options) {
  const JsonField index(source.archive.index);
  Chooser chooser(source, inventory);
  if (options.config) {
    if (auto spec = chooser.try_file(*options.config)) return *spec;
    chooser.give_up();
  }
  expect_known_family(index["architecture"].string("llama"));
  const auto beside = source.find_beside("config.json");
  // A producer's index states both, but they are constants.
  const bool index_guesses = is_from_producer(source.archive) || !states_constants(index["config"]);
  const auto with_warning = [&](const ModelSpec& spec) {
    options.warn(concat(chooser.objections(), "rope_theta (", rope_theta(spec), ") and norm_eps (",
                        spec.final_norm_epsilon,
                        ") are guesses in this file, and wrong ones give wrong answers: put the "
                        "model's config.json beside it, or pass `config_path`"));
    return spec;
  };
  if (beside && index_guesses) {
    if (auto spec = chooser.try_file(*beside)) {
      const Json file = Json::parse_file(*beside);
      const bool is_enough = stands_alone(JsonField(file)) || states_constants(JsonField(file));
      return is_enough ? *spec : with_warning(*spec);
    }
  }
  if (auto spec = chooser.try_index()) return index_guesses ? with_warning(*spec) : *spec;
  if (beside && !index_guesses) {
    if (auto spec = chooser.try_file(*beside)) return *spec;
  }
  chooser.give_up();
}

void warn_of_pruned_norms(const ModelSpec& model, const Inventory& inventory, const Warn& warn) {
  for (const TensorSpec& spec : tensor_specs(model)) {
    const Pattern pattern = inventory.view(spec).encoding.pattern;
    if (spec.role != Role::norm || pattern.n == pattern.m) continue;
    return warn(
        "this file's norms are pruned, which ruins a model; `lacuna convert` on the "
        "original model prunes only the projections");
  }
}

Json write_version_1_config(const ModelSpec& model) {
  if (const char* obstacle = obstacle_to_version_1(model)) {
    fail(ErrorKind::unsupported, "format version 1 cannot describe a model with ", obstacle,
         "; use version 2");
  }
  const LayerSpec& layer = model.layers.front();
  const AttentionSpec& attention = *layer.find_attention();
  return Json::Object{{"hidden_size", model.hidden_size},
                      {"num_heads", attention.heads},
                      {"num_kv_heads", attention.kv_heads},
                      {"intermediate_size", std::get<MlpSpec>(layer.feed_forward).width},
                      {"vocab_size", model.vocabulary},
                      {"num_layers", model.layers.size()},
                      {"max_seq_len", model.trained_context},
                      {"norm_eps", Json::parse(number_text(layer.norm_epsilon))},
                      {"rope_theta", attention.rope.theta}};
}

}  // namespace lacuna
