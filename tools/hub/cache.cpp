#include "tools/hub/cache.h"

#include <algorithm>

#include "formats/base/error.h"
#include "formats/base/os.h"
#include "formats/base/text_file.h"
#include "tools/hub/record.h"
#include "tools/suggestion.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

constexpr char kSlashInFolderName = '+';

fs::path conversions_folder(const std::string& repository, const HubSettings& settings) {
  return (settings.cache / "models" / repository).make_preferred();
}

std::vector<std::string> repositories_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::path& owner : contents(folder)) {
    for (const fs::path& model : contents(owner)) {
      const std::string name = model.lexically_relative(folder).generic_string();
      if (is_hub_name(name)) names.push_back(name);
    }
  }
  return names;
}

/// Returns how many things there were.
size_t remove_within(const fs::path& folder, std::vector<fs::path> paths,
                     const HubSettings& settings, uint64_t& bytes) {
  const auto refuse_link = [](const fs::path& path) {
    if (!os::is_link(path)) return;
    fail(ErrorKind::io, path.string(),
         " is a link that leads out of the cache; remove the model there by hand");
  };
  refuse_link(folder.parent_path());
  if (paths.empty() && os::is_link(folder)) return fs::remove(folder) ? 1 : 0;
  refuse_link(folder);
  if (!is_folder(folder)) return 0;
  const FolderLock lock = lock_in_cache(folder, settings);
  size_t count = 0;
  if (paths.empty()) paths = contents(folder);  // The record comes first, by its name.
  for (const fs::path& path : paths) {
    bytes += bytes_in(path);
    // On Windows, remove_all would follow a junction.
    count += os::is_link(path) ? static_cast<size_t>(fs::remove(path))
                               : static_cast<size_t>(fs::remove_all(path));
  }
  return count;
}

}  // namespace

std::vector<fs::path> contents(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().filename() != FolderLock::kFile) paths.push_back(entry->path());
  }
  std::ranges::sort(paths);
  return paths;
}

uint64_t bytes_in(const fs::path& path) {
  std::error_code error;
  if (os::is_link(path)) return 0;
  const uint64_t size = fs::file_size(path, error);
  if (!error) return size;
  uint64_t bytes = 0;
  for (const fs::path& inner : contents(path)) bytes += bytes_in(inner);
  return bytes;
}

fs::path download_folder(const std::string& repository, const HubSettings& settings) {
  return (settings.cache / "hub" / repository).make_preferred();
}

fs::path gguf_download(const HubName& name, const HubSettings& settings) {
  std::string folder = concat(name.repository, '/', name.file);
  std::replace(std::ranges::find(folder, '/') + 1, folder.end(), '/', kSlashInFolderName);
  return (settings.cache / "gguf" / folder / fs::path(name.file).filename()).make_preferred();
}

fs::path conversion_file(const HubName& name, const HubSettings& settings) {
  return conversions_folder(name.repository, settings) / (name.type + ".tbm");
}

fs::path stamp_file(const fs::path& conversion) {
  return conversion.parent_path() / concat('.', conversion.stem().string(), ".checked");
}

FolderLock lock_in_cache(fs::path folder, const HubSettings& settings) try {
  return {std::move(folder), FolderLock::Parents::own, settings.reporter.note};
} catch (const Error& error) {
  fail(error.kind(), error.what(), "; XDG_CACHE_HOME can name another place for the cache");
}

std::vector<HubName> gguf_downloads(const HubSettings& settings) {
  std::vector<HubName> names;
  for (const fs::path& owner : contents(settings.cache / "gguf")) {
    for (const fs::path& folder : contents(owner)) {
      std::string text = (owner.filename() / folder.filename()).generic_string();
      std::ranges::replace(text, kSlashInFolderName, '/');
      if (!is_hub_name(text) || text.find(':') != std::string::npos) continue;
      HubName name = parse_hub_name(text);
      if (!name.file.empty() && !contents(folder).empty()) names.push_back(std::move(name));
    }
  }
  return names;
}

std::vector<CacheEntry> list_cache(const HubSettings& settings) {
  std::vector<CacheEntry> entries;
  for (const std::string& repository : repositories_in(settings.cache / "hub")) {
    const fs::path folder = download_folder(repository, settings);
    if (contents(folder).empty()) continue;
    const std::string_view type = is_file(record_file(folder)) ? kExactType : kPartialType;
    entries.push_back({repository, std::string(type), bytes_in(folder), folder});
  }
  for (const std::string& repository : repositories_in(settings.cache / "models")) {
    for (const fs::path& path : contents(conversions_folder(repository, settings))) {
      if (path.extension() != ".tbm" || !is_plain_name(path.filename().string())) continue;
      entries.push_back({repository, path.stem().string(), bytes_in(path), path});
    }
  }
  for (const HubName& name : gguf_downloads(settings)) {
    const fs::path file = gguf_download(name, settings);
    const fs::path folder = file.parent_path();
    const std::string_view type = is_file(record_file(folder)) ? kGgufType : kPartialType;
    entries.push_back({text_of(name), std::string(type), bytes_in(folder), file});
  }
  std::ranges::stable_sort(entries, {}, &CacheEntry::repository);
  return entries;
}

uint64_t remove_from_cache(const HubName& name, const HubSettings& settings) {
  uint64_t bytes = 0;
  size_t count = 0;
  for (const HubName& gguf : gguf_downloads(settings)) {
    if (gguf.repository != name.repository || !name.type.empty()) continue;
    if (!name.file.empty() && gguf.file != name.file) continue;
    count += remove_within(gguf_download(gguf, settings).parent_path(), {}, settings, bytes);
  }
  if (name.file.empty() && name.type != kExactType) {
    const fs::path file = conversion_file(name, settings);
    std::vector<fs::path> chosen;
    if (!name.type.empty()) chosen = {file, stamp_file(file)};
    count += remove_within(file.parent_path(), chosen, settings, bytes);
  }
  if (name.file.empty() && (name.type.empty() || name.type == kExactType)) {
    count += remove_within(download_folder(name.repository, settings), {}, settings, bytes);
  }
  if (count != 0) return bytes;
  fail(ErrorKind::io, text_of(name), " is not in Lacuna's cache, which `lacuna list` shows",
       suggest_model(text_of({name.repository, "", name.file}), settings));
}

void discard_conversions(const std::string& repository, const HubSettings& settings) {
  for (const CacheEntry& entry : list_cache(settings)) {
    if (entry.repository != repository || is_folder(entry.path)) continue;
    fs::remove(entry.path);
    fs::remove(stamp_file(entry.path));
  }
}

std::string suggest_model(std::string_view word, const HubSettings& settings) {
  std::vector<std::string> names;
  for (const CacheEntry& entry : list_cache(settings)) names.push_back(entry.repository);
  if (std::ranges::count(names, word) != 0) return "";
  return did_you_mean(word.substr(0, word.find(':')), names);
}

}  // namespace lacuna
