#include "tools/hub/conversions.h"

#include <fstream>

#include "engine/compress/compress.h"
#include "engine/load/adapter_config.h"
#include "formats/base/error.h"
#include "formats/base/os.h"
#include "formats/base/text_file.h"
#include "formats/weights/encoding.h"
#include "tools/hub/cache.h"
#include "tools/hub/record.h"
#include "tools/hub/tags.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

enum class Conversion {
  sound,
  outdated,  ///< It was made of a download that nothing had checked.
  lacking,   ///< There is none, or it has no tokenizer and needs one.
  damaged
};

/// A cache that cannot be written works without.
void stamp(const fs::path& file) { std::ofstream(stamp_file(file)) << '\n'; }

Conversion examine_conversion(const HubName& name, const HubSettings& settings,
                              const HubNeeds& needs) try {
  const fs::path file = conversion_file(name, settings);
  if (!is_file(file)) return Conversion::lacking;
  const Source source = open_source(file);
  if (needs.full_check || os::write_time(file) >= os::write_time(stamp_file(file))) {
    expect_undamaged(source);
    stamp(file);
  }
  if (needs.tokenizer && !source.archive.tokenizer) return Conversion::lacking;
  const bool is_of_first_release = !source.archive.has_index_checksum;
  return is_of_first_release || is_unchecked_download(download_folder(name.repository, settings))
             ? Conversion::outdated
             : Conversion::sound;
} catch (const Error& error) {
  if (error.kind() == ErrorKind::memory) throw;
  return Conversion::damaged;
}

void make_conversion(const HubName& name, const fs::path& download, const fs::path& file,
                     const HubNeeds& needs, const Reporter& reporter) {
  const auto [path, adapter] =
      with_adapters_base(download, {.full_check = true, .is_offline = needs.is_offline}, reporter);
  Source source = open_source(path, {adapter});
  const TextFiles text = read_text_files(source.text_places());
  if (needs.tokenizer && text.tokenizer.empty()) {
    fail(ErrorKind::io, download.string(), " has no tokenizer.json, and the hub gave none");
  }
  reporter.note(concat("Converting ", name.repository, " to ", name.type, ", once"));
  compress(load_checkpoint(std::move(source), {.warn = reporter.warn}), text,
           default_recipe(parse_dtype(name.type)), {.threads = needs.threads}, file, reporter);
  stamp(file);
}

/// The file works as it is, so it stays if nothing better can be had.
void renew_conversion(const HubName& name, const HubSettings& settings, const HubNeeds& needs) {
  const fs::path file = conversion_file(name, settings);
  try {
    const std::optional<fs::path> download = find_checked_download(name.repository, settings);
    if (!download) return;
    const FolderLock lock = lock_in_cache(file.parent_path(), settings);
    if (examine_conversion(name, settings, needs) == Conversion::sound) return;
    make_conversion(name, *download, file, needs, settings.reporter);
  } catch (const Error& error) {
    if (!is_file(file)) throw;
    settings.reporter.warn(concat("using ", file.string(), " as it is, since ", error.what()));
  }
}

}  // namespace

ModelFiles with_adapters_base(const fs::path& path, const HubNeeds& needs,
                              const Reporter& reporter) {
  if (!has_only_adapter(path)) return {path};
  const AdapterConfig config(path);
  if (const std::optional<fs::path> base = config.find_base()) return {*base, path};
  if (!is_hub_name(config.base())) return {path};
  const std::string repository = parse_hub_name(config.base()).repository;
  HubNeeds of_base = needs;
  of_base.tokenizer = false;
  HubSettings settings = HubSettings::from_environment(reporter);
  settings.is_offline |= needs.is_offline;
  return {about(concat("the base model of ", path.string()),
                [&] { return pull(repository, settings, of_base); }),
          path};
}

fs::path find_hub_model(const HubName& name, const HubSettings& settings, const HubNeeds& needs) {
  if (!name.tag.empty()) return pull_gguf(resolve_tag(name, settings), settings, needs.full_check);
  if (!name.file.empty()) return pull_gguf(name, settings, needs.full_check);
  fetch_overlooked_files(name.repository, settings, needs);
  if (name.type == kExactType) return pull(name.repository, settings, needs);
  // First, since a download that changes takes its conversions with it.
  if (needs.full_check && is_file(record_file(download_folder(name.repository, settings)))) {
    find_checked_download(name.repository, settings);
  }
  fs::path file = conversion_file(name, settings);
  const Conversion found = examine_conversion(name, settings, needs);
  if (found == Conversion::outdated) renew_conversion(name, settings, needs);
  if (found == Conversion::sound || found == Conversion::outdated) return file;
  if (found == Conversion::damaged)
    settings.reporter.warn(concat(file.string(), " is damaged, and is made again"));

  const FolderLock lock = lock_in_cache(file.parent_path(), settings);
  // Another process may have made it meanwhile.
  if (examine_conversion(name, settings, needs) == Conversion::sound) return file;
  const fs::path download =
      pull(name.repository, settings, {.tokenizer = needs.tokenizer, .full_check = true});
  make_conversion(name, download, file, needs, settings.reporter);
  return file;
}

}  // namespace lacuna
