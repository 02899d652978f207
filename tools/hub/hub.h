// Models by their name on the Hugging Face hub.
#pragma once

#include <filesystem>
#include <string>

namespace lacuna {

struct HubSettings {
  std::string endpoint;
  std::string token;
  std::filesystem::path cache;         ///< Lacuna's own.
  std::filesystem::path shared_cache;  ///< Hugging Face's, which is only read.
  bool is_offline = false;

  static HubSettings from_environment();
};

/// Whether the text has the form owner/name.
bool is_hub_name(const std::string& text);

/// The folder with the model's files, which are downloaded unless a cache has them.
std::filesystem::path pull(const std::string& name, const HubSettings& settings);

}  // namespace lacuna
