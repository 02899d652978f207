// Models by their name on the Hugging Face hub.
#pragma once

#include <optional>

#include "tools/hub/name.h"
#include "tools/hub/settings.h"

namespace lacuna {

struct HubNeeds {
  bool tokenizer = true;
  bool chat = false;
  bool full_check = false;  ///< Else only files that have been touched since are read.
  bool every_file = false;  ///< The hub is asked again for those that it did not have.
  bool is_offline = false;  ///< Not even the base of an adapter is downloaded.
  size_t threads = 0;       ///< For a conversion.
};

/// The folder of the newest commit that Hugging Face's cache knows of.
std::optional<std::filesystem::path> find_snapshot(std::string name,
                                                   const std::filesystem::path& cache);

/// The folder with the model's files. They are downloaded unless a cache has them undamaged.
std::filesystem::path pull(const std::string& repository, const HubSettings& settings,
                           const HubNeeds& needs);

/// The same, but only if a cache has the weights, and they could be checked.
std::optional<std::filesystem::path> find_checked_download(const std::string& repository,
                                                           const HubSettings& settings);

/// The name's GGUF file, which is downloaded unless a cache has all its parts undamaged.
std::filesystem::path pull_gguf(const HubName& name, const HubSettings& settings, bool full_check);

/// A 404 may have been a fault. So if a finished download lacks a file that `needs` calls for, the
/// hub is asked about it again, briefly.
void fetch_overlooked_files(const std::string& repository, const HubSettings& settings,
                            const HubNeeds& needs);

}  // namespace lacuna
