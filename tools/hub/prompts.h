// The prompt cache, in prompts/ of Lacuna's cache.
#pragma once

#include <optional>

#include "tools/hub/cache.h"

namespace lacuna {

/// What `lacuna list` calls it.
constexpr std::string_view kPromptCacheName = "prompt-cache";

/// None for a user who has no cache folder.
std::optional<std::filesystem::path> find_prompt_folder();

/// None while it is empty.
std::optional<CacheEntry> list_prompts(const HubSettings& settings);

/// Returns the bytes freed.
uint64_t remove_prompts(const HubSettings& settings);

}  // namespace lacuna
