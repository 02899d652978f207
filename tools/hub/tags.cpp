#include "tools/hub/tags.h"

#include <algorithm>

#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "formats/gguf/reader.h"
#include "tools/hub/cache.h"
#include "tools/hub/fetcher.h"
#include "tools/hub/hub.h"

namespace lacuna {
namespace {

using Files = std::vector<std::string>;

bool is_language_model(const std::string& file) {
  const std::string lower = lower_case(file);
  const std::string_view base = std::string_view(lower).substr(lower.rfind('/') + 1);
  return base.ends_with(kGgufExtension) && base.find("mmproj") == std::string_view::npos &&
         !base.starts_with("imatrix") && !base.starts_with("mtp-") &&
         gguf_part_names(file).front() == file;
}

/// As a whole word: Q4_K is not in Q4_K_M, nor F16 in BF16.
bool has_tag(const std::string& file, const std::string& tag) {
  const std::string text = concat('/', lower_case(file), '.');
  const std::string word = lower_case(tag);
  for (size_t at = 0; (at = text.find(word, at + 1)) != std::string::npos;) {
    if (std::string_view("/-._").find(text[at - 1]) != std::string_view::npos &&
        std::string_view("/-.").find(text[at + word.size()]) != std::string_view::npos) {
      return true;
    }
  }
  return false;
}

/// The shortest name is the plain model, beside such variants as UD-Q4_K_M.
std::optional<HubName> choose(const HubName& name, Files files) {
  std::erase_if(files, [&](const std::string& file) {
    return !is_language_model(file) || !has_tag(file, name.tag) ||
           !is_hub_name(concat(name.repository, '/', file));
  });
  if (files.empty()) return std::nullopt;
  return {{.repository = name.repository, .file = std::ranges::min(files, {}, &std::string::size)}};
}

Files files_in_shared_cache(const HubName& name, const HubSettings& settings) {
  Files files;
  const auto snapshot = find_snapshot(name.repository, settings.shared_cache);
  if (!snapshot) return files;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(*snapshot, error), end;
       !error && entry != end; entry.increment(error)) {
    files.push_back(entry->path().lexically_relative(*snapshot).generic_string());
  }
  return files;
}

/// None if the hub will not tell, as a plain mirror does not.
Files files_on_hub(const HubName& name, const HubSettings& settings) try {
  const std::string url = concat(settings.endpoint, "/api/models/", name.repository);
  const Json model = Json::parse(ask_for_text({url, settings.token, settings.reporter}));
  Files files;
  for (const JsonField& file : JsonField(model)["siblings"].items()) {
    files.push_back(file["rfilename"].string());
  }
  return files;
} catch (const Error&) {
  return {};
}

/// Most makers name a file after its repository, without the "-GGUF".
std::optional<HubName> guess_file(const HubName& name, const HubSettings& settings) {
  std::string stem = name.repository.substr(name.repository.find('/') + 1);
  if (stem.size() > kGgufType.size() + 1 && lower_case(stem).ends_with(kGgufType)) {
    stem.resize(stem.size() - kGgufType.size() - 1);
  }
  std::string tag = name.tag;
  for (char& letter : tag) letter = static_cast<char>(std::toupper(letter));
  const std::string usual = concat(stem, '-', tag, kGgufExtension);
  const Files guesses =
      name.tag.ends_with(kGgufExtension)
          ? Files{name.tag}
          : Files{usual, concat(stem, '.', tag, kGgufExtension), lower_case(usual)};
  for (const std::string& file : guesses) {
    const long status = ask_about(hub_request(name.repository, "main", file, settings)).status;
    // The download explains a refusal.
    if (status != 404) return {{.repository = name.repository, .file = file}};
  }
  return std::nullopt;
}

}  // namespace

std::optional<HubName> find_cached_tag(const HubName& name, const HubSettings& settings) {
  Files files;
  for (HubName& download : gguf_downloads(settings)) {
    if (download.repository == name.repository) files.push_back(std::move(download.file));
  }
  return choose(name, std::move(files));
}

HubName resolve_tag(const HubName& name, const HubSettings& settings) {
  constexpr size_t kMostNamed = 24;
  if (auto cached = find_cached_tag(name, settings)) return *cached;
  if (auto shared = choose(name, files_in_shared_cache(name, settings))) return *shared;
  if (settings.is_offline) {
    fail(ErrorKind::io, text_of(name), " is in no cache, and HF_HUB_OFFLINE forbids a download");
  }
  Files files = files_on_hub(name, settings);
  if (auto found = files.empty() ? guess_file(name, settings) : choose(name, files)) return *found;
  std::erase_if(files, std::not_fn(is_language_model));
  std::string listed;
  for (size_t i = 0; i < std::min(files.size(), kMostNamed); ++i) {
    listed += concat(i == 0 ? "; it has " : ", ", quote(files[i]));
  }
  fail(ErrorKind::io, name.repository, ": ", settings.endpoint, " shows no GGUF file of the type ",
       name.tag, " for it", listed, "\n  Name one as ", name.repository, "/FILE.gguf");
}

}  // namespace lacuna
