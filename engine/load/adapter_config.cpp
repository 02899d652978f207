#include "engine/load/adapter_config.h"

#include <algorithm>
#include <cmath>

#include "engine/families/common/config_reader.h"
#include "formats/base/paths.h"
#include "formats/base/text_file.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxPatterns = 4096;

constexpr std::string_view kRefusedKeys[] = {"alora_invocation_tokens", "fan_in_fan_out",
                                             "layer_replication",       "lora_bias",
                                             "target_parameters",       "trainable_token_indices"};
/// They only shaped the training. PEFT's other variants are all keys of these two forms.
constexpr std::string_view kHarmlessKeys[] = {"use_rslora", "eva_config", "runtime_config",
                                              "megatron_config", "velora_config"};

bool is_switched_on(const JsonField& field) {
  if (field.is<Json::Array>()) return !field.array().empty();
  if (field.is<Json::Object>()) return !field.object().empty();
  return field.is<bool>() ? field.boolean(false) : field.present();
}

void refuse_variants(const JsonField& json) {
  const std::string type = json["peft_type"].string("LORA");
  if (type != "LORA") {
    fail(ErrorKind::unsupported, "peft_type: ", quote(type), " is not implemented; only LORA is");
  }
  for (const auto& [key, value] : json.object()) {
    const bool is_variant = key.starts_with("use_") || key.ends_with("_config") ||
                            std::ranges::count(kRefusedKeys, key) != 0;
    const JsonField field(value, quote(key));
    if (is_variant && std::ranges::count(kHarmlessKeys, key) == 0 && is_switched_on(field)) {
      refuse(field);
    }
  }
  if (json["bias"].string("none") != "none") refuse(json["bias"]);
  // The other ways to start take a part of the base model's weights away.
  if (const JsonField start = json["init_lora_weights"]; start.is<std::string>()) {
    const std::string& name = start.string();
    if (name == "gaussian" || name == "eva" || name == "orthogonal") return;
    fail(ErrorKind::unsupported, "init_lora_weights: ", quote(name),
         " changes the base model, and is not implemented; have PEFT save it as a plain LoRA");
  }
}

}  // namespace

AdapterConfig::AdapterConfig(const fs::path& folder) : folder_(folder) {
  if (!is_file(folder / kAdapterConfigFile)) {
    fail(ErrorKind::io, folder.string(), ": expected the folder of a PEFT adapter, with ",
         kAdapterConfigFile, " and ", kAdapterWeightsFile, ", or a GGUF file",
         is_file(folder) ? "; name the folder, not a file in it" : "");
  }
  with_json_file(folder / kAdapterConfigFile, [this](const JsonField& json) { read(json); });
}

void AdapterConfig::read(const JsonField& json) {
  refuse_variants(json);
  base_ = json["base_model_name_or_path"].string("");
  rank_ = read_setting(json["r"], json["rank_pattern"], 1);
  alpha_ = read_setting(json["lora_alpha"], json["alpha_pattern"], 0);
  is_rank_stabilized_ = json["use_rslora"].boolean(false);
  keeps_tying_ = json["ensure_weight_tying"].boolean(false);
  for (const char* limit : {"layers_to_transform", "exclude_modules"}) {
    if (json[limit].present()) return;
  }
  if (!json["target_modules"].is<Json::Array>()) return;
  for (const JsonField& target : json["target_modules"].items(kMaxPatterns)) {
    sure_targets_.push_back('.' + target.string());
  }
}

AdapterConfig::Setting AdapterConfig::read_setting(const JsonField& usual,
                                                   const JsonField& patterns, double lowest) {
  constexpr double kPeftDefault = 8;
  constexpr double kHighest = 1e6;
  Setting setting{usual.present() ? usual.number(lowest, kHighest) : kPeftDefault, {}};
  if (!patterns.present()) return setting;
  if (patterns.object().size() > kMaxPatterns) {
    patterns.reject(concat("at most ", kMaxPatterns, " patterns"));
  }
  for (const auto& [pattern, value] : patterns.object()) {
    const JsonField field(value, concat(patterns.path(), '.', quote(pattern)));
    const std::string whole = concat("^(.*\\.)?(", pattern, ")$");
    setting.patterns.emplace_back(about(field.path(), [&] { return Regex(whole); }),
                                  field.number(lowest, kHighest));
  }
  return setting;
}

double AdapterConfig::Setting::of(std::string_view module) const {
  for (const auto& [pattern, value] : patterns) {
    if (!pattern.find_all(module).empty()) return value;
  }
  return usual;
}

/// PEFT looks from the working folder. A folder that has been moved has its base in or beside it.
std::optional<fs::path> AdapterConfig::find_base() const {
  if (base_.empty()) return std::nullopt;
  for (const fs::path& place : {fs::path(), folder_, folder_ / ".."}) {
    const fs::path path = place / to_path(base_);
    std::error_code error;
    if (fs::exists(path, error) && !fs::equivalent(path, folder_, error)) return path;
  }
  return std::nullopt;
}

size_t AdapterConfig::rank(std::string_view module) const {
  return static_cast<size_t>(rank_.of(module));
}

float AdapterConfig::scale(std::string_view module) const {
  const double rank = rank_.of(module);
  return static_cast<float>(alpha_.of(module) / (is_rank_stabilized_ ? std::sqrt(rank) : rank));
}

bool AdapterConfig::surely_targets(std::string_view module) const {
  return std::ranges::any_of(sure_targets_, [&](auto& ending) { return module.ends_with(ending); });
}

}  // namespace lacuna
