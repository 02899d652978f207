// Gathers a model's tokenizer, chat template and generation config from wherever they are kept.
#pragma once

#include <optional>

#include "engine/text/tokenizer_config.h"
#include "engine/token.h"
#include "formats/archive.h"

namespace lacuna {

constexpr const char* kSentencePieceFile = "tokenizer.model";

struct TextFiles {
  std::string tokenizer = {};  ///< The text of tokenizer.json; empty if there is none.
  std::string tokenizer_origin = {};
  ConfiguredTokens added_tokens = {};
  std::string why_no_tokenizer = {};  ///< If there is one that Lacuna cannot read.
  std::string chat_template = {};
  std::string tool_template = {};  ///< Takes its place for a request with tools.
  NamedTokens named_tokens = {};
  std::vector<Token> stop_tokens = {};  ///< Those that the files list by id.
  Json generation_config = {};
  Json embedding = {};  ///< See embedding_files.h.
};

struct TextPlaces {
  const Archive* archive = nullptr;                               ///< Second choice.
  std::optional<std::filesystem::path> folder = std::nullopt;     ///< Third choice.
  std::optional<std::filesystem::path> tokenizer = std::nullopt;  ///< First: a file or its folder.
  std::optional<std::filesystem::path> config = std::nullopt;     ///< It may name stop tokens.
  std::optional<std::filesystem::path> adapter = std::nullopt;  ///< Its files outrank the model's.
};

TextFiles read_text_files(const TextPlaces& places);

/// The text of a tokenizer.json that needs no other file.
std::string write_tokenizer(const TextFiles& files);

/// The `text` member of a version-2 index.
Json write_text_settings(const TextFiles& files);

}  // namespace lacuna
