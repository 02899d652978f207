#include "engine/text/text_files.h"

#include "engine/text/generation_defaults.h"
#include "engine/text/vocab_merges.h"
#include "formats/base/text_file.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

void read_tokenizer_file(const fs::path& path, TextFiles& files) {
  files.tokenizer = read_text_file(path);
  files.tokenizer_origin = path.string();
  if (files.tokenizer.empty()) fail(ErrorKind::malformed, path.string(), ": the file is empty");
}

/// Takes the folder's tokenizer if none has been found yet.
TokenizerConfig read_tokenizer_and_config(const fs::path& folder, TextFiles& files) {
  if (!files.tokenizer.empty()) return read_tokenizer_config(folder);
  TokenizerConfig config;
  if (is_file(folder / "tokenizer.json")) {
    read_tokenizer_file(folder / "tokenizer.json", files);
    config = read_tokenizer_config(folder);
  } else if (has_vocab_and_merges(folder)) {
    try {
      AssembledTokenizer assembled = read_vocab_and_merges(folder);
      files.tokenizer = assembled.tokenizer.dump();
      files.tokenizer_origin = concat((folder / "vocab.json").string(), " with merges.txt");
      config = std::move(assembled.config);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::unsupported) throw;
      files.why_no_tokenizer = error.what();
    }
  } else {
    if (is_file(folder / kSentencePieceFile)) files.why_no_tokenizer = kSentencePieceRefusal;
    if (files.why_no_tokenizer.empty() && is_file(folder / "vocab.json")) {
      files.why_no_tokenizer = "it has a vocab.json, but no merges.txt and no tokenizer.json";
    }
    config = read_tokenizer_config(folder);
  }
  files.added_tokens = std::move(config.added_tokens);
  return config;
}

/// A config that may list stop tokens, or null if there is no such file.
Json read_config(const fs::path& path) {
  Json config;
  with_json_file(path, [&](const JsonField& json) {
    std::vector<Token> checked;  // Here, so that an error names the file.
    add_stop_tokens(json["eos_token_id"], checked);
    config = json.value();
  });
  return config;
}

/// Adds what is still missing.
void read_folder(const fs::path& folder, TextFiles& files) {
  TokenizerConfig config = read_tokenizer_and_config(folder, files);
  if (files.chat_template.empty()) files.chat_template = std::move(config.chat_template);
  files.named_tokens.merge(config.named_tokens);
}

void read_archive(const Archive& archive, TextFiles& files) {
  const JsonField text = JsonField(archive.index)["text"];
  if (files.chat_template.empty()) files.chat_template = text["chat_template"].string("");
  files.named_tokens.merge(read_named_tokens(text));
  add_stop_tokens(text["stop_tokens"], files.stop_tokens);
  if (text["generation_config"].present()) {
    files.generation_config = text["generation_config"].object();
  }
  if (files.tokenizer.empty() && archive.tokenizer) {
    about("the tokenizer in the model file", [&] { archive.tokenizer->verify(); });
    files.tokenizer = as_text(archive.tokenizer->bytes);
    files.tokenizer_origin = "the tokenizer in the model file";
  }
}

/// Returns the folder that it lies in.
fs::path read_named_tokenizer(const fs::path& path, TextFiles& files) {
  // The other files of a folder belong to its tokenizer.json, not to one of another name.
  if (!is_folder(path) && (path.filename() != "tokenizer.json" || !is_file(path))) {
    read_tokenizer_file(path, files);
  }
  fs::path folder = is_folder(path) ? path : path.parent_path();
  read_folder(folder, files);
  if (!files.tokenizer.empty()) return folder;
  if (files.why_no_tokenizer.empty()) {
    fail(ErrorKind::io, path.string(), ": there is no tokenizer.json in this folder");
  }
  fail(ErrorKind::unsupported, path.string(), ": ", files.why_no_tokenizer);
}

}  // namespace

TextFiles read_text_files(const TextPlaces& places) {
  TextFiles files;
  std::vector<fs::path> folders;  // Of configs, the first choice first.
  if (places.tokenizer) folders.push_back(read_named_tokenizer(*places.tokenizer, files));
  const Archive* archive = places.archive;
  if (archive != nullptr && archive->container == Container::tbm_2) read_archive(*archive, files);
  // A file with its own tokenizer is whole: what lies beside it may be another model's.
  const bool is_whole = archive != nullptr && archive->tokenizer;
  if (places.folder && !is_whole) {
    read_folder(*places.folder, files);
    folders.insert(folders.begin(), *places.folder);
  }

  Json::Array model_configs;
  if (places.config) model_configs.push_back(read_config(*places.config));
  if (const Json* config = archive != nullptr ? archive->index.find("config") : nullptr) {
    model_configs.push_back(*config);
  }
  for (const fs::path& folder : folders) {
    Json generation_config = read_config(folder / "generation_config.json");
    // A tokenizer from elsewhere brings its stop tokens along.
    add_stop_tokens(JsonField(generation_config)["eos_token_id"], files.stop_tokens);
    if (files.generation_config.is_null()) files.generation_config = std::move(generation_config);
    model_configs.push_back(read_config(folder / "config.json"));
  }
  add_listed_stop_tokens(JsonField(files.generation_config), model_configs, files.stop_tokens);
  return files;
}

std::string write_tokenizer(const TextFiles& files) {
  if (files.tokenizer.empty() || files.added_tokens.empty()) return files.tokenizer;
  return about(files.tokenizer_origin, [&] {
    Json tokenizer = Json::parse(files.tokenizer);
    return files.added_tokens.add_to(tokenizer) ? tokenizer.dump() : files.tokenizer;
  });
}

Json write_text_settings(const TextFiles& files) {
  Json json = Json::Object{{"stop_tokens", Json::array_of(files.stop_tokens)}};
  Json::Object extra_tokens;
  for (const auto& [name, spelling] : files.named_tokens) {
    if (name.ends_with("_token")) {
      json.set(name, spelling);
    } else {
      extra_tokens.emplace_back(name, spelling);
    }
  }
  if (!extra_tokens.empty()) json.set("extra_special_tokens", std::move(extra_tokens));
  if (!files.chat_template.empty()) json.set("chat_template", files.chat_template);
  if (!files.generation_config.is_null()) json.set("generation_config", files.generation_config);
  return json;
}

}  // namespace lacuna
