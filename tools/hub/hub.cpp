#include "tools/hub/hub.h"

#include <algorithm>

#include "engine/load/adapter_config.h"
#include "engine/load/embedding_files.h"
#include "engine/load/read_text_files.h"
#include "engine/tokenizer/vocab_merges.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/text_file.h"
#include "formats/gguf/reader.h"
#include "formats/safetensors/reader.h"
#include "tools/hub/cache.h"
#include "tools/hub/download.h"
#include "tools/hub/fetch.h"
#include "tools/hub/fetcher.h"
#include "tools/hub/hash.h"
#include "tools/hub/record.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

bool has_adapter(const fs::path& folder) { return is_file(folder / kAdapterConfigFile); }

bool has_weights(const fs::path& folder) {
  if (has_adapter(folder)) return is_file(folder / kAdapterWeightsFile);
  return is_file(folder / "config.json") &&
         (is_file(folder / kSafetensorsFile) || has_all_shards(folder / kSafetensorsIndexFile));
}

/// An adapter may leave it to its base.
bool has_tokenizer(const fs::path& folder) {
  return has_adapter(folder) || is_file(folder / "tokenizer.json") ||
         has_vocab_and_merges(folder) || is_file(folder / kSentencePieceFile);
}

/// Each file there is a link to one that is named after its hash.
bool is_damaged_link(const fs::path& path, const HubSettings& settings) {
  std::error_code error;
  const std::string hash = fs::read_symlink(path, error).filename().string();
  if (!is_hub_hash(hash) || !is_file(path) || !differs_from_hash(path, hash)) return false;
  settings.reporter.warn(concat(path.string(), " is damaged, so Hugging Face's cache is not used"));
  return true;
}

std::optional<fs::path> find_gguf_in_shared_cache(const HubName& name, const HubSettings& settings,
                                                  bool full_check) {
  const std::optional<fs::path> snapshot = find_snapshot(name.repository, settings.shared_cache);
  if (!snapshot) return std::nullopt;
  for (const std::string& part : gguf_part_names(name.file)) {
    const fs::path path = *snapshot / part;
    if (!is_file(path) || (full_check && is_damaged_link(path, settings))) return std::nullopt;
  }
  return *snapshot / name.file;
}

std::optional<fs::path> find_in_shared_cache(const std::string& repository,
                                             const HubSettings& settings, bool full_check) {
  const auto is_damaged = [&](const fs::path& path) { return is_damaged_link(path, settings); };
  const fs::path snapshot = find_snapshot(repository, settings.shared_cache).value_or("");
  if (snapshot.empty() || !has_weights(snapshot) || !has_tokenizer(snapshot) ||
      (full_check && std::ranges::any_of(fs::directory_iterator(snapshot), is_damaged))) {
    return std::nullopt;
  }
  if (!is_file(snapshot / "tokenizer_config.json") && !has_adapter(snapshot)) {
    settings.reporter.warn(
        concat(snapshot.string(),
               " has no tokenizer_config.json, and so no chat template; to "
               "download the model instead, set HF_HUB_CACHE to an empty folder"));
  }
  return snapshot;
}

/// What Lacuna's own download is good for.
struct Standing {
  bool is_usable = false;
  bool is_final = false;    ///< The hub could add nothing to it.
  std::string damage = {};  ///< For a message.
};

Standing examine_files(const fs::path& folder, bool full_check) {
  const std::optional<DownloadRecord> record = read_record(folder);
  if (!record) return {};
  if (const auto file = find_damage(*record, folder, full_check)) {
    return {.damage = concat((folder / *file).string(), " is missing or damaged")};
  }
  return {.is_usable = true, .is_final = record->is_checked()};
}

Standing examine(const fs::path& folder, const HubNeeds& needs) {
  Standing standing = examine_files(folder, needs.full_check);
  if (standing.is_usable && !has_weights(folder)) {
    return {.damage = concat(folder.string(), " lacks its weights")};
  }
  standing.is_final &= has_tokenizer(folder);
  return standing;
}

/// Throws if the hub may not be asked.
void announce_download(const std::string& name, const Standing& standing,
                       const HubSettings& settings) {
  if (settings.is_offline) {
    fail(ErrorKind::io, standing.damage.empty() ? name + " is in no cache" : standing.damage,
         ", and HF_HUB_OFFLINE forbids a download", suggest_model(name, settings));
  }
  if (!standing.damage.empty())
    settings.reporter.warn(concat(standing.damage, "; asking the hub for it"));
}

/// Those whose absence changes a model's answers.
std::vector<const char*> files_to_ask_about(const fs::path& folder, const HubNeeds& needs) try {
  std::vector<const char*> files;
  if (needs.every_file) files = {"generation_config.json", kSafetensorsFile, kModulesFile};
  if ((needs.every_file || needs.chat) && read_tokenizer_config(folder).chat_template.empty()) {
    files.push_back("chat_template.jinja");
    files.push_back("chat_template.json");
  }
  if (!files.empty()) files.push_back("tokenizer_config.json");
  return files;
} catch (const Error&) {
  return {};  // What reads the model heals that damage, or reports it.
}

}  // namespace

std::optional<fs::path> find_snapshot(std::string name, const fs::path& cache) {
  const fs::path model = cache / ("models--" + name.replace(name.find('/'), 1, "--"));
  if (!is_file(model / "refs/main")) return std::nullopt;
  const std::string revision(trimmed(read_text_file(model / "refs/main")));
  if (!is_plain_name(revision)) return std::nullopt;
  return model / "snapshots" / revision;
}

fs::path pull(const std::string& repository, const HubSettings& settings, const HubNeeds& needs) {
  fs::path folder = download_folder(repository, settings);
  const Standing standing = examine(folder, needs);
  if (standing.is_final || (standing.is_usable && settings.is_offline)) return folder;
  if (!standing.is_usable) {
    const auto snapshot = find_in_shared_cache(repository, settings, needs.full_check);
    if (snapshot) return *snapshot;
  }
  announce_download(repository, standing, settings);
  try {
    if (standing.is_usable &&
        ask_once(hub_request(repository, "main", "config.json", settings)) == 0) {
      fail(ErrorKind::io, settings.endpoint, " does not answer, or is busy");
    }
    const FolderLock lock = lock_in_cache(folder, settings);
    // Another process may have done it meanwhile.
    if (!examine(folder, needs).is_final) fetch_model(repository, settings, needs.tokenizer);
  } catch (const Error& error) {
    if (!standing.is_usable) throw;
    settings.reporter.warn(
        concat("using ", repository, " as it is in the cache, unchecked, since ", error.what()));
  }
  return folder;
}

std::optional<fs::path> find_checked_download(const std::string& repository,
                                              const HubSettings& settings) {
  const fs::path folder = download_folder(repository, settings);
  if (!has_weights(folder)) return find_in_shared_cache(repository, settings, true);
  const fs::path found = pull(repository, settings, {.tokenizer = false, .full_check = true});
  return is_unchecked_download(found) ? std::nullopt : std::optional(found);
}

fs::path pull_gguf(const HubName& name, const HubSettings& settings, bool full_check) {
  fs::path file = gguf_download(name, settings);
  const fs::path folder = file.parent_path();
  const Standing standing = examine_files(folder, full_check);
  if (standing.is_final) return file;
  if (auto shared = find_gguf_in_shared_cache(name, settings, full_check)) return *shared;
  announce_download(text_of(name), standing, settings);
  const FolderLock lock = lock_in_cache(folder, settings);
  // Another process may have done it meanwhile.
  if (!examine_files(folder, full_check).is_final) fetch_gguf(name, settings);
  return file;
}

void fetch_overlooked_files(const std::string& repository, const HubSettings& settings,
                            const HubNeeds& needs) {
  const fs::path folder = download_folder(repository, settings);
  const std::optional<DownloadRecord> record = read_record(folder);
  if (!record || !record->is_checked() || settings.is_offline) return;
  for (const char* file : files_to_ask_about(folder, needs)) {
    if (record->files.contains(file)) continue;
    const long status = ask_once(hub_request(repository, "main", file, settings));
    if (status == 0) return;
    if (status != 200) continue;
    const FolderLock lock = lock_in_cache(folder, settings);
    return fetch_model(repository, settings, needs.tokenizer);
  }
}

}  // namespace lacuna
