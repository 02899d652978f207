#include "tools/hub/hub.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <optional>

#include "engine/families/family.h"
#include "formats/base/descriptor.h"
#include "formats/base/error.h"
#include "formats/base/output_file.h"
#include "formats/base/text_file.h"
#include "formats/safetensors/reader.h"
#include "tools/cli/terminal.h"
#include "tools/hub/download.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

std::string environment(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::string first_word(const std::string& text) {
  const size_t begin = std::min(text.find_first_not_of(" \t\r\n"), text.size());
  return text.substr(begin, text.find_first_of(" \t\r\n", begin) - begin);
}

/// Safe both in a URL and as the name of a file.
bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= 128 && name[0] != '.' && name[0] != '-' &&
         std::ranges::all_of(name, [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
         });
}

bool has_whole_model(const fs::path& folder) {
  const auto has = [&folder](const std::string& file) { return is_file(folder / file); };
  if (!has("config.json") || !has("tokenizer.json")) return false;
  if (!has(kSafetensorsIndexFile)) return has(kSafetensorsFile);
  return std::ranges::all_of(shard_names(folder / kSafetensorsIndexFile), has);
}

std::optional<fs::path> find_in_shared_cache(std::string name, const fs::path& cache) {
  const fs::path model = cache / ("models--" + name.replace(name.find('/'), 1, "--"));
  if (!is_file(model / "refs/main")) return std::nullopt;
  const std::string revision = first_word(read_text_file(model / "refs/main"));
  const fs::path snapshot = model / "snapshots" / revision;
  if (!is_plain_name(revision) || !has_whole_model(snapshot)) return std::nullopt;
  if (!is_file(snapshot / "tokenizer_config.json")) {
    warn(concat(snapshot.string(),
                " has no tokenizer_config.json, and so no chat template; to "
                "download the model instead, set HF_HUB_CACHE to an empty folder"));
  }
  return snapshot;
}

class Puller {
 public:
  Puller(std::string name, const HubSettings& settings, fs::path folder)
      : name_(std::move(name)), settings_(settings), folder_(std::move(folder)) {}

  void run() const {
    require("config.json");
    // Before gigabytes of weights that would not run.
    keep_if_sound("config.json", [&](const fs::path& path) {
      const Json config = Json::parse_file(path);
      about(name_, [&] { read_spec(JsonField(config)); });
    });
    for (const char* file : {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
                             "generation_config.json", "chat_template.jinja"}) {
      std::ignore = fetch(file);
    }
    if (!fetch(kSafetensorsIndexFile)) return require(kSafetensorsFile);
    for (const std::string& shard : shard_names(folder_ / kSafetensorsIndexFile)) require(shard);
  }

 private:
  /// False if the model has no such file.
  [[nodiscard]] bool fetch(const std::string& file) const {
    if (!is_plain_name(file)) fail(ErrorKind::malformed, name_, " lists the file ", quote(file));
    const long status =
        is_file(folder_ / file)
            ? 200
            : download({.url = concat(settings_.endpoint, '/', name_, "/resolve/main/", file),
                        .target = folder_ / file,
                        .token = settings_.token});
    if (status == 404) return false;
    if (status != 200) {
      fail(ErrorKind::io, name_, ": cannot download ", file, " from ", settings_.endpoint,
           " (HTTP ", status, "); check the name, or for a gated or private model set HF_TOKEN");
    }
    keep_if_sound(file, [](const fs::path& path) {
      if (path.extension() == ".json") Json::parse_file(path);
      if (path.extension() == ".safetensors") read_safetensors_file(path);
    });
    return true;
  }

  void require(const std::string& file) const {
    if (fetch(file)) return;
    fail(ErrorKind::io, name_, ": ", settings_.endpoint, " has no ", file, " for it (HTTP 404); ",
         file == "config.json" ? "check the name" : "Lacuna needs the weights as safetensors");
  }

  /// A proxy's error page must not stay in the cache.
  template <class Check>
  void keep_if_sound(const std::string& file, const Check& check) const {
    try {
      check(folder_ / file);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::memory) fs::remove(folder_ / file);
      throw;
    }
  }

  std::string name_;
  const HubSettings& settings_;
  fs::path folder_;
};

}  // namespace

HubSettings HubSettings::from_environment() {
  const fs::path caches = environment("XDG_CACHE_HOME", environment("HOME", ".") + "/.cache");
  const fs::path home = environment("HF_HOME", caches / "huggingface");
  const std::string offline = environment("HF_HUB_OFFLINE", "0");
  HubSettings settings{.endpoint = environment("HF_ENDPOINT", "https://huggingface.co"),
                       .token = first_word(environment("HF_TOKEN")),
                       .cache = caches / "lacuna",
                       .shared_cache = environment("HF_HUB_CACHE", home / "hub"),
                       .is_offline = offline != "0" && offline != "false"};
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (settings.token.empty() && is_file(home / "token")) {
    settings.token = first_word(read_text_file(home / "token"));
  }
  return settings;
}

bool is_hub_name(const std::string& text) {
  const size_t slash = text.find('/');
  return slash != std::string::npos && is_plain_name(text.substr(0, slash)) &&
         is_plain_name(text.substr(slash + 1));
}

fs::path pull(const std::string& name, const HubSettings& settings) {
  if (!is_hub_name(name)) {
    fail(ErrorKind::invalid_argument, quote(name),
         " is not a hub name; expected one like HuggingFaceTB/SmolLM2-135M-Instruct");
  }
  fs::path folder = settings.cache / "hub" / name;
  const fs::path marker = folder / ".complete";
  if (is_file(marker)) return folder;
  if (const auto snapshot = find_in_shared_cache(name, settings.shared_cache)) return *snapshot;
  if (settings.is_offline) {
    fail(ErrorKind::io, name, " is in no cache, and HF_HUB_OFFLINE forbids a download");
  }
  fs::create_directories(folder);
  // Two processes would append to the same partial file.
  const Descriptor lock(::open((folder / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock.is_open()) fail(ErrorKind::io, folder.string(), ": ", system_message(errno));
  ::flock(lock.number(), LOCK_EX);
  Puller(name, settings, folder).run();
  OutputFile(marker).commit();
  return folder;
}

}  // namespace lacuna
