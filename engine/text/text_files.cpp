#include "engine/text/text_files.h"

#include <algorithm>

#include "formats/base/text_file.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

void add_stop_tokens(const JsonField& ids, TextFiles& files) {
  constexpr size_t kMaxStopTokens = 256;
  if (!ids.present()) return;
  for (const JsonField& id : ids.is<Json::Array>() ? ids.items(kMaxStopTokens) : std::vector{ids}) {
    if (id.number() < 0) continue;  // Some configs write -1 for none.
    const auto token = static_cast<Token>(id.count(0, INT32_MAX));
    if (std::ranges::count(files.stop_tokens, token) == 0) files.stop_tokens.push_back(token);
  }
}

/// A template is a string, or one of a named list; a token is a string, or has a `content`.
void fill_settings(const JsonField& json, TextSettings& settings) {
  const auto fill = [](std::string& setting, const JsonField& field) {
    if (setting.empty()) setting = (field.is<Json::Object>() ? field["content"] : field).string("");
  };
  fill(settings.bos_token, json["bos_token"]);
  fill(settings.eos_token, json["eos_token"]);
  if (!json["chat_template"].is<Json::Array>()) {
    return fill(settings.chat_template, json["chat_template"]);
  }
  for (const JsonField& entry : json["chat_template"].items()) {
    if (entry["name"].string() == "default") fill(settings.chat_template, entry["template"]);
  }
}

template <class Use>
void with_json(const fs::path& path, Use use) {
  if (!is_file(path)) return;
  const Json json = Json::parse_file(path);
  about(path.string(), [&] { use(JsonField(json)); });
}

void read_tokenizer(const fs::path& path, TextFiles& files) {
  files.tokenizer = read_text_file(path);
  files.tokenizer_origin = path.string();
  if (files.tokenizer.empty()) fail(ErrorKind::malformed, path.string(), ": the file is empty");
}

/// Adds what is still missing.
void read_folder(const fs::path& folder, TextFiles& files) {
  if (files.tokenizer.empty() && is_file(folder / "tokenizer.json")) {
    read_tokenizer(folder / "tokenizer.json", files);
  }
  if (files.settings.chat_template.empty() && is_file(folder / "chat_template.jinja")) {
    files.settings.chat_template = read_text_file(folder / "chat_template.jinja");
  }
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
    with_json(folder / name, [&](const JsonField& json) { fill_settings(json, files.settings); });
  }
  for (const char* name : {"generation_config.json", "config.json"}) {
    with_json(folder / name,
              [&](const JsonField& json) { add_stop_tokens(json["eos_token_id"], files); });
  }
}

void read_archive(const Archive& archive, TextFiles& files) {
  const JsonField index(archive.index);
  add_stop_tokens(index["config"]["eos_token_id"], files);
  if (archive.container != Container::tbm_2) return;
  fill_settings(index["text"], files.settings);
  add_stop_tokens(index["text"]["stop_tokens"], files);
  if (files.tokenizer.empty() && archive.tokenizer) {
    files.tokenizer = as_text(archive.tokenizer->bytes);
    files.tokenizer_origin = "the tokenizer in the model file";
  }
}

}  // namespace

TextFiles read_text_files(const TextPlaces& places) {
  TextFiles files;
  if (places.tokenizer) {
    const fs::path path =
        is_folder(*places.tokenizer) ? *places.tokenizer / "tokenizer.json" : *places.tokenizer;
    read_tokenizer(path, files);
    read_folder(path.parent_path(), files);
  }
  if (places.config) {
    with_json(*places.config,
              [&](const JsonField& json) { add_stop_tokens(json["eos_token_id"], files); });
  }
  if (places.archive != nullptr) read_archive(*places.archive, files);
  // A file with its own tokenizer is whole: what lies beside it may be another model's.
  const bool is_whole = places.archive != nullptr && places.archive->tokenizer;
  if (places.folder && !is_whole) read_folder(*places.folder, files);
  return files;
}

Json write_text_settings(const TextFiles& files) {
  Json json = Json::Object{{"stop_tokens", Json::array_of(files.stop_tokens)}};
  const auto write = [&json](const char* key, const std::string& value) {
    if (!value.empty()) json.set(key, value);
  };
  write("bos_token", files.settings.bos_token);
  write("eos_token", files.settings.eos_token);
  write("chat_template", files.settings.chat_template);
  return json;
}

}  // namespace lacuna
