#include "tools/hub/ollama_store.h"

#include <algorithm>
#include <array>
#include <utility>

#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "formats/base/paths.h"
#include "formats/base/text_file.h"
#include "tools/hub/cache.h"
#include "tools/hub/hash.h"
#include "tools/hub/settings.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

/// The host, the owner, the model and the tag, which are also a manifest's path.
using NameParts = std::array<std::string, 4>;

constexpr const char* kUsualHost = "registry.ollama.ai";
constexpr const char* kUsualOwner = "library";
constexpr std::string_view kLayerPrefix = "application/vnd.ollama.image.";
constexpr size_t kMaxLayerBytes = size_t{16} << 20;

bool is_name_part(std::string_view part) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789_-.:";
  return !part.empty() && part[0] != '.' &&
         lower_case(part).find_first_not_of(kLetters) == std::string::npos;
}

std::optional<NameParts> parse_ollama_name(std::string_view name) {
  NameParts parts{kUsualHost, kUsualOwner, "", "latest"};
  // A colon before the last slash is a port's.
  if (const size_t at = name.find_last_of(":/"); at != std::string_view::npos && name[at] == ':') {
    parts[3] = name.substr(at + 1);
    name = name.substr(0, at);
  }
  const auto slashes = static_cast<size_t>(std::ranges::count(name, '/'));
  if (slashes > 2) return std::nullopt;
  for (size_t index = 2 - slashes; index <= 2; ++index) parts[index] = take_until(name, '/');
  return std::ranges::all_of(parts, is_name_part) ? std::optional(parts) : std::nullopt;
}

std::string listed_name(const fs::path& manifest) {
  const fs::path model = manifest.parent_path();
  const std::string owner = model.parent_path().filename().string();
  const std::string host = model.parent_path().parent_path().filename().string();
  const std::string prefix = lower_case(host) != kUsualHost     ? concat(host, '/', owner, '/')
                             : lower_case(owner) != kUsualOwner ? concat(owner, '/')
                                                                : "";
  return concat(prefix, model.filename().string(), ':', manifest.filename().string());
}

/// An empty part stands for any. Parts are only compared with what the folders list, so that none
/// becomes a path.
std::vector<fs::path> find_manifests(const fs::path& store, const NameParts& parts) {
  std::vector<fs::path> found{store / "manifests"};
  for (const std::string& part : parts) {
    for (const fs::path& folder : std::exchange(found, {})) {
      for (fs::path& entry : contents(folder)) {
        const std::string name = entry.filename().string();
        if (is_name_part(name) && (part.empty() || lower_case(name) == lower_case(part))) {
          found.push_back(std::move(entry));
        }
      }
    }
  }
  std::erase_if(found, [](const fs::path& path) { return !is_file(path); });
  return found;
}

fs::path find_blob(const fs::path& store, const JsonField& layer) {
  constexpr size_t kDigits = 64;
  const std::string& digest = layer["digest"].string();
  const std::string digits = digest.substr(digest.find_first_of(":-") + 1);
  if (digits.size() != kDigits ||
      lower_case(digits).find_first_not_of("0123456789abcdef") != std::string::npos) {
    layer["digest"].reject("sha256: and 64 hexadecimal digits");
  }
  fs::path blob = store / "blobs" / ("sha256-" + digits);
  if (std::error_code error; !fs::is_regular_file(blob, error)) {
    fail(ErrorKind::io, blob.string(), ": ", error ? error.message() : "it is no file");
  }
  return blob;
}

std::string read_layer(const fs::path& store, const JsonField& layer) {
  return with_plain_line_ends(read_text_file(find_blob(store, layer), kMaxLayerBytes));
}

/// Null, or else a `Kind`.
template <class Kind>
Json read_json_layer(const fs::path& store, const JsonField& layer, std::string_view expected) {
  Json value;
  with_json_file(find_blob(store, layer), [&](const JsonField& json) {
    if (json.present() && !json.is<Kind>()) json.reject(expected);
    value = json.value();
  });
  return value;
}

Json::Array read_modelfile_messages(const fs::path& store, const JsonField& layer) {
  const Json list = read_json_layer<Json::Array>(store, layer, "a list");
  Json::Array messages;
  for (const JsonField& message : JsonField(list, "messages").items()) {
    messages.emplace_back(Json::Object{{"role", lower_case(message["role"].string())},
                                       {"content", message["content"].string("")}});
  }
  return messages;
}

std::string_view layer_kind(const JsonField& layer) {
  const std::string_view type = layer["mediaType"].string();
  return type.starts_with(kLayerPrefix) ? type.substr(kLayerPrefix.size()) : "";
}

bool has_model_layer(const JsonField& manifest) {
  return std::ranges::count(manifest["layers"].items(), "model", layer_kind) != 0;
}

void add_layer(const fs::path& store, const JsonField& layer, OllamaModel& model) {
  const std::string_view kind = layer_kind(layer);
  Modelfile& modelfile = model.modelfile;
  if (kind == "model") {
    model.weights = find_blob(store, layer);
  } else if (kind == "adapter") {
    if (model.adapter) fail(ErrorKind::unsupported, "it has two adapters, and one is the most");
    model.adapter = find_blob(store, layer);
  } else if (kind == "system") {
    modelfile.system = read_layer(store, layer);
  } else if (kind == "template" || kind == "prompt") {
    modelfile.go_template = read_layer(store, layer);
  } else if (kind == "license") {
    modelfile.license += concat(modelfile.license.empty() ? "" : "\n", read_layer(store, layer));
  } else if (kind == "params") {
    modelfile.parameters = read_json_layer<Json::Object>(store, layer, "an object");
  } else if (kind == "messages") {
    modelfile.messages = read_modelfile_messages(store, layer);
  }
}

void read_manifest(const fs::path& store, const JsonField& manifest, OllamaModel& model) {
  constexpr uint64_t kMaxSize = uint64_t{1} << 43;  // No sum of them overflows.
  const auto size_of = [](const JsonField& layer) {
    return layer["size"].present() ? layer["size"].integer(0, kMaxSize) : 0;
  };
  if (const JsonField config = manifest["config"]; !config["digest"].string("").empty()) {
    model.config = read_json_layer<Json::Object>(store, config, "an object");
    model.bytes = size_of(config);
  }
  for (const JsonField& layer : manifest["layers"].items()) {
    add_layer(store, layer, model);
    model.bytes += size_of(layer);
  }
}

OllamaModel read_ollama_model(const fs::path& store, const fs::path& manifest) {
  OllamaModel model{.name = listed_name(manifest), .manifest = manifest};
  about(concat("Ollama's model ", model.name), [&] {
    model.digest = content_id(read_text_file(manifest));
    with_json_file(manifest, [&](const JsonField& json) { read_manifest(store, json, model); });
    if (!model.weights.empty()) return;
    fail(ErrorKind::unsupported,
         JsonField(model.config)["remote_host"].present()
             ? "it runs in a cloud, and its weights are not on this disk"
             : "it has no GGUF file, which is the only form that Lacuna reads from that store");
  });
  return model;
}

/// A faulty message is left for the chat's reader to refuse.
bool is_system_message(const Json& message) {
  const Json* field = message.find("role");
  const std::string* role = field == nullptr ? nullptr : field->get<std::string>();
  return role != nullptr && (*role == "system" || *role == "developer");
}

}  // namespace

std::vector<std::string> list_ollama_names() {
  std::vector<std::string> names;
  for (const fs::path& store : ollama_stores_from_environment()) {
    for (const fs::path& manifest : find_manifests(store, {})) {
      try {
        with_json_file(manifest, [&](const JsonField& json) {
          if (has_model_layer(json)) names.push_back(listed_name(manifest));
        });
      } catch (const Error&) {
        continue;  // It must not hide the others. Whoever names it learns what is wrong.
      }
    }
  }
  std::ranges::stable_sort(names, {}, lower_case);
  const auto is_same = [](auto& one, auto& other) { return lower_case(one) == lower_case(other); };
  names.erase(std::unique(names.begin(), names.end(), is_same), names.end());
  return names;
}

std::optional<OllamaModel> find_ollama_model(std::string_view name) {
  const std::optional<NameParts> parts = parse_ollama_name(name);
  if (!parts) return std::nullopt;
  for (const fs::path& store : ollama_stores_from_environment()) {
    const std::vector<fs::path> manifests = find_manifests(store, *parts);
    if (!manifests.empty()) return read_ollama_model(store, manifests.front());
  }
  return std::nullopt;
}

std::string note_on_unread_store() {
  for (const fs::path& store : ollama_stores_from_environment()) {
    std::error_code error;
    const fs::directory_iterator listing(store / "manifests", error);
    if (!error || error == std::errc::no_such_file_or_directory) continue;
    return concat("; Ollama's store at ", store.string(), " cannot be read (", error.message(),
                  "), so give this user the right to read it, or set OLLAMA_MODELS");
  }
  return "";
}

Json::Array with_modelfile(const Modelfile& modelfile, Json::Array messages) {
  const bool has_own = !messages.empty() && is_system_message(messages.front());
  messages.insert(messages.begin() + (has_own ? 1 : 0), modelfile.messages.begin(),
                  modelfile.messages.end());
  if (!has_own && !modelfile.system.empty()) {
    messages.emplace(messages.begin(),
                     Json::Object{{"role", "system"}, {"content", modelfile.system}});
  }
  return messages;
}

}  // namespace lacuna
