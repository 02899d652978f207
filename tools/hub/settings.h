#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "formats/base/reporter.h"

namespace lacuna {

struct HubSettings {
  std::string endpoint;
  std::string token;
  std::filesystem::path cache;         ///< Lacuna's own.
  std::filesystem::path shared_cache;  ///< Hugging Face's, which is only read.
  bool is_offline = false;
  Reporter reporter;

  /// Reads the variables that huggingface_hub reads, and gives them the same meaning.
  static HubSettings from_environment(Reporter reporter);
};

/// Lacuna's own cache.
std::filesystem::path cache_from_environment();

/// Where Ollama's store may be, the first choice first.
std::vector<std::filesystem::path> ollama_stores_from_environment();

}  // namespace lacuna
