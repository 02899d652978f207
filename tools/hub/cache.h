// Lacuna's own cache: hub/owner/name has a download, and models/owner/name its conversions.
// gguf/owner/name+FILE.gguf has a GGUF file, with its other parts if it is split.
#pragma once

#include <vector>

#include "formats/base/folder_lock.h"
#include "tools/hub/name.h"
#include "tools/hub/settings.h"

namespace lacuna {

/// Without the lock, and none if there is no such folder.
std::vector<std::filesystem::path> contents(const std::filesystem::path& folder);
/// Of a file or a folder. What a link leads to is not the cache's.
uint64_t bytes_in(const std::filesystem::path& path);

std::filesystem::path download_folder(const std::string& repository, const HubSettings& settings);
/// Each has a folder of its own, since each may be of another commit.
std::filesystem::path gguf_download(const HubName& name, const HubSettings& settings);
std::filesystem::path conversion_file(const HubName& name, const HubSettings& settings);

/// Its time is when the conversion was last known to be whole.
std::filesystem::path stamp_file(const std::filesystem::path& conversion);

/// Who needs two takes that of the conversions first.
FolderLock lock_in_cache(std::filesystem::path folder, const HubSettings& settings);

struct CacheEntry {
  std::string repository;  ///< For a GGUF file, with its name.
  std::string type;        ///< "partial" for a download that is not finished.
  uint64_t bytes = 0;
  std::filesystem::path path;
};

/// Those that are finished, and those that are not.
std::vector<HubName> gguf_downloads(const HubSettings& settings);

std::vector<CacheEntry> list_cache(const HubSettings& settings);

/// Without a type or a file, all of them. Returns the bytes freed, and throws if there was nothing.
uint64_t remove_from_cache(const HubName& name, const HubSettings& settings);

/// For a download that is about to change.
void discard_conversions(const std::string& repository, const HubSettings& settings);

/// "; did you mean X?" for a model in the cache, or nothing.
std::string suggest_model(std::string_view word, const HubSettings& settings);

}  // namespace lacuna
