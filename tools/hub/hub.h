// Models by their name on the Hugging Face hub.
#pragma once

#include <optional>

#include "tools/hub/settings.h"

namespace lacuna {

struct HubNeeds {
  bool tokenizer = true;
  bool full_check = false;  ///< Else only files that have been touched since are read.
  size_t threads = 0;       ///< For a conversion.
};

/// The folder with the model's files. They are downloaded unless a cache has them undamaged.
std::filesystem::path pull(const std::string& repository, const HubSettings& settings,
                           const HubNeeds& needs);

/// The same, but only if a cache has the weights, and they could be checked.
std::optional<std::filesystem::path> find_checked_download(const std::string& repository,
                                                           const HubSettings& settings);

}  // namespace lacuna
