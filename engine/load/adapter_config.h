// PEFT's adapter_config.json.
#pragma once

#include <optional>

#include "engine/tokenizer/regex.h"

namespace lacuna {

constexpr const char* kAdapterConfigFile = "adapter_config.json";
constexpr const char* kAdapterWeightsFile = "adapter_model.safetensors";

class AdapterConfig {
 public:
  /// Refuses, by its name, whatever is more than plain or rank-stabilized LoRA.
  explicit AdapterConfig(const std::filesystem::path& folder);

  /// The base model as the config names it: a path, a hub name, or nothing.
  [[nodiscard]] const std::string& base() const { return base_; }
  /// That model, if it is on this machine.
  [[nodiscard]] std::optional<std::filesystem::path> find_base() const;

  // `module` is a name as PEFT has it, such as "model.layers.0.self_attn.q_proj".
  [[nodiscard]] size_t rank(std::string_view module) const;
  [[nodiscard]] float scale(std::string_view module) const;
  /// True only if the config leaves no doubt that the module has an update.
  [[nodiscard]] bool surely_targets(std::string_view module) const;

  /// Whether a saved embedding is a tied model's head too.
  [[nodiscard]] bool keeps_tying() const { return keeps_tying_; }

 private:
  /// A number, and others for the modules that match a pattern.
  struct Setting {
    double usual;
    std::vector<std::pair<Regex, double>> patterns;
    [[nodiscard]] double of(std::string_view module) const;
  };

  static Setting read_setting(const JsonField& usual, const JsonField& patterns, double lowest);
  void read(const JsonField& json);

  std::filesystem::path folder_;
  std::string base_;
  Setting rank_{};
  Setting alpha_{};
  bool is_rank_stabilized_ = false;
  bool keeps_tying_ = false;
  std::vector<std::string> sure_targets_;
};

}  // namespace lacuna
