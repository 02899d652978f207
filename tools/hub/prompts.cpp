#include "tools/hub/prompts.h"

#include "engine/cache/prompt_file.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

std::filesystem::path prompt_folder(const std::filesystem::path& cache) {
  return cache / "prompts";
}

}  // namespace

std::optional<std::filesystem::path> find_prompt_folder() try {
  return prompt_folder(cache_from_environment());
} catch (const Error&) {
  return std::nullopt;
}

std::optional<CacheEntry> list_prompts(const HubSettings& settings) {
  CacheEntry entry{std::string(kPromptCacheName), "prompts", 0, prompt_folder(settings.cache)};
  for (const ListedPromptFile& file : list_prompt_files(entry.path)) entry.bytes += file.size;
  return entry.bytes == 0 ? std::nullopt : std::optional(entry);
}

uint64_t remove_prompts(const HubSettings& settings) {
  uint64_t bytes = 0;
  for (const ListedPromptFile& file : list_prompt_files(prompt_folder(settings.cache))) {
    if (std::filesystem::remove(file.path)) bytes += file.size;
  }
  return bytes;
}

}  // namespace lacuna
