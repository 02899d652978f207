// The repacked copies of GGUF files, in repacked/ of Lacuna's cache.
#pragma once

#include <optional>

#include "tools/hub/cache.h"

namespace lacuna {

/// Makes the copy of a GGUF file unless it is there, and gives the folder to open the model with.
/// None for another kind of model, and where there is no copy.
std::optional<std::filesystem::path> repack_once(const std::filesystem::path& model,
                                                 const Reporter& reporter);

/// Reads all of a GGUF file's copy, if it has one, so that a damaged one is made again.
void discard_damaged_copy(const std::filesystem::path& gguf, const Warn& warn);

/// Each is named after its GGUF file: by its name among the `downloads`, or else by its path.
std::vector<CacheEntry> list_repacked(const HubSettings& settings,
                                      const std::vector<CacheEntry>& downloads = {});

/// The GGUF file itself stays. Returns the bytes freed: 0 if it had no copy.
uint64_t remove_repacked(const std::filesystem::path& gguf, const HubSettings& settings);

/// Those of downloads that have been removed. Returns the bytes freed.
uint64_t remove_repacked_orphans(const HubSettings& settings);

}  // namespace lacuna
