#include "tools/hub/settings.h"

#include <cstdlib>

#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/paths.h"
#include "formats/base/text_file.h"
#include "tools/system/system.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

using Variables = std::initializer_list<const char*>;

/// The first that is set and not empty.
std::string environment(Variables names, const std::string& fallback = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

bool is_switched_on(Variables names) {
  const std::string value = lower_case(environment(names));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// A service's environment has no shell that would have expanded ~ or $NAME.
fs::path expand_path(std::string text) {
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at + 1)) {
    const size_t brace = text[at + 1] == '{' ? 1 : 0;
    size_t end = at + 1 + brace;
    while (std::isalnum(static_cast<unsigned char>(text[end])) != 0 || text[end] == '_') ++end;
    const std::string value =
        environment({text.substr(at + 1 + brace, end - at - 1 - brace).c_str()});
    if (value.empty()) continue;
    text.replace(at, end + brace - at, value);
    at += value.size() - 1;
  }
  if (text != "~" && !text.starts_with("~/")) return to_path(text);
  const std::string home = sys::home_folder();
  if (home.empty()) fail(ErrorKind::io, "this user has no home folder; set XDG_CACHE_HOME");
  return to_path(home + text.substr(1));
}

std::string find_token(const fs::path& home) {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token = environment({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const fs::path file = expand_path(environment({"HF_TOKEN_PATH"}, (home / "token").string()));
  if (trimmed(token).empty() && is_file(file)) token = read_text_file(file);
  // It goes into a header, where a line's end would start another.
  const std::string_view word = trimmed(token);
  return std::string(word.substr(0, word.find_first_of(kAsciiSpaces)));
}

}  // namespace

fs::path cache_from_environment() {
  return expand_path(environment({"XDG_CACHE_HOME"}, sys::user_cache_folder())) / "lacuna";
}

std::vector<fs::path> ollama_stores_from_environment() {
  const std::string stated = environment({"OLLAMA_MODELS"});
  if (!stated.empty()) return {expand_path(stated)};
  // As a service, from its own installer, from distributions' packages, and as a snap.
  std::vector<fs::path> stores{"/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models",
                               "/var/lib/ollama/models", "/var/lib/ollama",
                               "/var/snap/ollama/common/models"};
  const std::string home = sys::home_folder();
  if (!home.empty()) stores.insert(stores.begin(), to_path(home) / ".ollama" / "models");
  return stores;
}

HubSettings HubSettings::from_environment(Reporter reporter) {
  // Hugging Face's is in ~/.cache on Windows too.
  const fs::path home = expand_path(
      environment({"HF_HOME"}, environment({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface"));
  std::string endpoint = environment({"HF_ENDPOINT"}, "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return {.endpoint = endpoint,
          .token = find_token(home),
          .cache = cache_from_environment(),
          .shared_cache = expand_path(
              environment({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, (home / "hub").string())),
          .is_offline = is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
          .reporter = std::move(reporter)};
}

}  // namespace lacuna
