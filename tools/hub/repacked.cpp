#include "tools/hub/repacked.h"

#include <algorithm>

#include "engine/compress/convert.h"
#include "engine/load/repack_cache.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/paths.h"
#include "formats/base/text_file.h"
#include "formats/gguf/reader.h"
#include "formats/tbm/reader.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

fs::path repacked_folder(const fs::path& cache) { return cache / "repacked"; }

/// A file on the disk needs none of the hub's settings, nor even a home folder.
std::optional<fs::path> find_repacked_folder() try {
  return repacked_folder(cache_from_environment());
} catch (const Error&) {
  return std::nullopt;
}

/// A damaged copy goes by its own path.
std::string gguf_path_of(const fs::path& copy) try {
  const Archive archive = read_tbm_file(copy);
  return JsonField(archive.index)[kRepackedKey]["path"].string();
} catch (const Error&) {
  return copy.string();
}

bool is_within(const fs::path& path, const fs::path& folder) {
  std::error_code error;
  const fs::path outer = fs::weakly_canonical(folder, error);
  return !error && std::ranges::mismatch(outer, path).in1 == outer.end();
}

/// The copies of files that were in a place, and are gone. Returns the bytes freed.
uint64_t remove_orphans(const fs::path& folder, const fs::path& place) {
  uint64_t bytes = 0;
  for (const fs::path& copy : contents(folder)) {
    if (copy.extension() != ".tbm") continue;
    const fs::path gguf = to_path(gguf_path_of(copy));
    if (!is_within(gguf, place) || is_file(gguf)) continue;
    const uint64_t size = bytes_in(copy);
    if (std::error_code error; fs::remove(copy, error)) bytes += size;
  }
  return bytes;
}

}  // namespace

std::optional<fs::path> repack_once(const fs::path& model, const Reporter& reporter) {
  if (!is_gguf_file(model)) return std::nullopt;
  std::optional<fs::path> folder = find_repacked_folder();
  // The file may only have been moved, which must not leave its old copy behind.
  if (folder && !is_file(repacked_path(model, *folder)))
    remove_orphans(*folder, fs::absolute(model).root_path());
  if (folder && open_repacked(model, *folder, reporter).container == Container::gguf) {
    folder.reset();
  }
  return folder;
}

void discard_damaged_copy(const fs::path& gguf, const Warn& warn) {
  const std::optional<fs::path> folder = find_repacked_folder();
  if (!folder) return;
  const fs::path copy = repacked_path(gguf, *folder);
  try {
    if (is_file(copy)) expect_undamaged(open_source(copy));
  } catch (const Error&) {
    if (!fs::remove(copy)) throw;
    warn(concat("the repacked copy of ", gguf.string(), " was damaged, and will be made again"));
  }
}

std::vector<CacheEntry> list_repacked(const HubSettings& settings,
                                      const std::vector<CacheEntry>& downloads) {
  std::vector<CacheEntry> entries;
  for (const fs::path& copy : contents(repacked_folder(settings.cache))) {
    if (copy.extension() != ".tbm") continue;
    std::string name = gguf_path_of(copy);
    const auto download = std::ranges::find_if(downloads, [&](const CacheEntry& entry) {
      return entry.type == kGgufType && is_within(to_path(name), entry.path);
    });
    if (download != downloads.end()) name = download->repository;
    entries.push_back({name, "repacked", bytes_in(copy), copy});
  }
  return entries;
}

uint64_t remove_repacked(const fs::path& gguf, const HubSettings& settings) {
  const fs::path own = repacked_path(model_file_in(gguf), repacked_folder(settings.cache));
  for (const CacheEntry& entry : list_repacked(settings)) {
    const bool is_named = to_path(entry.repository) == gguf;
    if ((entry.path == own || is_named) && fs::remove(entry.path)) return entry.bytes;
  }
  return 0;
}

uint64_t remove_repacked_orphans(const HubSettings& settings) {
  return remove_orphans(repacked_folder(settings.cache), settings.cache);
}

}  // namespace lacuna
