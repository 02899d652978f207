#include "engine/load/read_text_files.h"

#include "engine/chat/generation_defaults.h"
#include "engine/load/embedding_files.h"
#include "engine/load/gguf_text.h"
#include "engine/tokenizer/tokenizer_model.h"
#include "engine/tokenizer/vocab_merges.h"
#include "formats/base/text_file.h"
#include "formats/gguf/reader.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

void read_tokenizer_file(const fs::path& path, TextFiles& files) {
  files.tokenizer = read_text_file(path);
  files.tokenizer_origin = path.string();
  if (files.tokenizer.empty()) fail(ErrorKind::malformed, path.string(), ": the file is empty");
}

TokenizerConfig take_assembled(AssembledTokenizer assembled, std::string origin, TextFiles& files) {
  files.tokenizer = assembled.tokenizer.dump();
  files.tokenizer_origin = std::move(origin);
  return std::move(assembled.config);
}

TokenizerConfig read_sentencepiece_file(const fs::path& path, TextFiles& files) {
  const MappedFile file(path);
  const SentencePieceModel model =
      about(path.string(), [&] { return read_sentencepiece(file.bytes()); });
  return take_assembled(read_tokenizer_model(model, path.parent_path()), path.string(), files);
}

/// Takes the first of the forms in which a folder may have its tokenizer.
TokenizerConfig read_tokenizer_and_config(const fs::path& folder, TextFiles& files) {
  if (is_file(folder / "tokenizer.json")) {
    read_tokenizer_file(folder / "tokenizer.json", files);
    return read_tokenizer_config(folder);
  }
  try {
    if (has_vocab_and_merges(folder)) {
      return take_assembled(read_vocab_and_merges(folder),
                            concat((folder / "vocab.json").string(), " with merges.txt"), files);
    }
    if (is_file(folder / kSentencePieceFile)) {
      return read_sentencepiece_file(folder / kSentencePieceFile, files);
    }
    if (is_file(folder / "vocab.json")) {
      files.why_no_tokenizer = "it has a vocab.json, but no merges.txt and no tokenizer.json";
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
    files.why_no_tokenizer = error.what();
  }
  return read_tokenizer_config(folder);
}

/// A config that may list stop tokens, or null if there is no such file.
Json read_config(const fs::path& path) {
  Json config;
  with_json_file(path, [&](const JsonField& json) {
    std::vector<Token> checked;  // Here, so that an error names the file.
    add_config_stop_tokens(json, checked);
    config = json.value();
  });
  return config;
}

void add_config(TokenizerConfig config, bool is_the_tokenizers, TextFiles& files) {
  if (is_the_tokenizers) files.added_tokens = std::move(config.added_tokens);
  if (files.chat_template.empty()) {
    files.chat_template = std::move(config.chat_template);
    files.tool_template = std::move(config.tool_template);
  }
  files.named_tokens.merge(config.named_tokens);
}

/// Adds what is still missing.
void read_folder(const fs::path& folder, TextFiles& files) {
  const bool lacks_tokenizer = files.tokenizer.empty();
  add_config(
      lacks_tokenizer ? read_tokenizer_and_config(folder, files) : read_tokenizer_config(folder),
      lacks_tokenizer, files);
}

/// Returns whether the file has a tokenizer of its own.
bool read_archive(const Archive& archive, TextFiles& files) {
  if (archive.container == Container::gguf) {
    const JsonField metadata(JsonField(archive.index)["gguf"].value());
    add_gguf_text(metadata, files);
    files.embedding = read_gguf_pooling(metadata);
    return has_gguf_tokenizer(metadata);
  }
  if (archive.container != Container::tbm_2) return archive.tokenizer.has_value();
  const JsonField text = JsonField(archive.index)["text"];
  if (files.chat_template.empty()) {
    files.chat_template = text["chat_template"].string("");
    files.tool_template = text["tool_template"].string("");
  }
  files.named_tokens.merge(read_named_tokens(text));
  add_stop_tokens(text["stop_tokens"], files.stop_tokens);
  if (text["generation_config"].present()) {
    files.generation_config = text["generation_config"].object();
  }
  if (text["embedding"].present()) files.embedding = text["embedding"].value();
  files.why_no_tokenizer = text["why_no_tokenizer"].string("");
  if (files.tokenizer.empty() && archive.tokenizer) {
    about("the tokenizer in the model file", [&] { archive.tokenizer->verify(); });
    files.tokenizer = as_text(archive.tokenizer->bytes);
    files.tokenizer_origin = "the tokenizer in the model file";
  }
  // The copy of a GGUF file stands for it, also with a tokenizer that is not implemented.
  return archive.tokenizer ||
         (archive.index.find(kRepackedKey) != nullptr && !files.why_no_tokenizer.empty());
}

/// Of split files, only the first has the metadata.
void read_gguf_tokenizer(const fs::path& path, TextFiles& files) {
  const fs::path first = gguf_part_paths(path).front();
  const MappedFile file(first);
  about(first.string(), [&] {
    const Json metadata = read_gguf_metadata(file.bytes());
    add_gguf_text(JsonField(metadata), files);
    if (!files.tokenizer.empty()) return;
    fail(ErrorKind::unsupported,
         files.why_no_tokenizer.empty() ? "it holds no tokenizer" : files.why_no_tokenizer);
  });
  files.tokenizer_origin = first.string();
}

/// Mistral's are named like tokenizer.model.v3.
bool is_sentencepiece_file(const fs::path& path) {
  if (!is_file(path) || (path.extension() != ".model" && path.stem() != kSentencePieceFile)) {
    return false;
  }
  return !as_text(MappedFile(path).bytes()).starts_with('{');
}

/// Returns the folder that it lies in.
fs::path read_named_tokenizer(const fs::path& path, TextFiles& files) {
  fs::path folder = is_folder(path) ? path : path.parent_path();
  if (is_sentencepiece_file(path)) {
    add_config(read_sentencepiece_file(path, files), true, files);
    return folder;
  }
  // The other files of a folder belong to its tokenizer.json, not to one of another name.
  if (!is_folder(path) && (path.filename() != "tokenizer.json" || !is_file(path))) {
    read_tokenizer_file(path, files);
  }
  read_folder(folder, files);
  if (!files.tokenizer.empty()) return folder;
  if (files.why_no_tokenizer.empty()) {
    fail(ErrorKind::io, path.string(), ": there is no tokenizer.json in this folder");
  }
  fail(ErrorKind::unsupported, path.string(), ": ", files.why_no_tokenizer);
}

}  // namespace

TextFiles read_text_files(const TextPlaces& places) {
  TextFiles files{.chat_template = places.chat_template};
  std::vector<fs::path> folders;  // Of configs, the first choice first.
  if (places.tokenizer && is_gguf_file(*places.tokenizer)) {
    read_gguf_tokenizer(*places.tokenizer, files);
  } else if (places.tokenizer) {
    folders.push_back(read_named_tokenizer(*places.tokenizer, files));
  }
  if (places.adapter) {
    read_folder(*places.adapter, files);
    folders.insert(folders.begin(), *places.adapter);
  }
  // The model's own sampling outranks that of a tokenizer from elsewhere.
  Json tokenizers_sampling = std::exchange(files.generation_config, Json());
  const Archive* archive = places.archive;
  // A file with its own tokenizer is whole: what lies beside it may be another model's.
  const bool is_whole = archive != nullptr && read_archive(*archive, files);
  if (places.folder && !is_whole) {
    read_folder(*places.folder, files);
    folders.insert(folders.begin() + (places.adapter ? 1 : 0), *places.folder);
    if (files.embedding.is_null()) files.embedding = read_embedding_files(*places.folder);
  }
  if (places.adapter && is_file(*places.adapter / kModulesFile)) {
    files.embedding = read_embedding_files(*places.adapter);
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
    if (files.generation_config.is_null() ||
        (folder == places.adapter && !generation_config.is_null())) {
      files.generation_config = std::move(generation_config);
    }
    model_configs.push_back(read_config(folder / "config.json"));
  }
  if (files.generation_config.is_null()) files.generation_config = std::move(tokenizers_sampling);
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
  if (!files.tool_template.empty()) json.set("tool_template", files.tool_template);
  if (!files.generation_config.is_null()) json.set("generation_config", files.generation_config);
  if (!files.embedding.is_null()) json.set("embedding", files.embedding);
  if (files.tokenizer.empty() && !files.why_no_tokenizer.empty()) {
    json.set("why_no_tokenizer", files.why_no_tokenizer);
  }
  return json;
}

}  // namespace lacuna
