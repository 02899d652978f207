// Gathers a model's tokenizer, chat template and generation config from wherever they are kept.
#pragma once

#include <optional>

#include "engine/chat/text_files.h"
#include "formats/archive.h"

namespace lacuna {

constexpr const char* kSentencePieceFile = "tokenizer.model";

struct TextPlaces {
  const Archive* archive = nullptr;                               ///< Second choice.
  std::optional<std::filesystem::path> folder = std::nullopt;     ///< Third choice.
  std::optional<std::filesystem::path> tokenizer = std::nullopt;  ///< First: a file or its folder.
  std::optional<std::filesystem::path> config = std::nullopt;     ///< It may name stop tokens.
  std::optional<std::filesystem::path> adapter = std::nullopt;  ///< Its files outrank the model's.
  std::string chat_template = {};  ///< Unless it is empty, it outranks all.
};

TextFiles read_text_files(const TextPlaces& places);

/// The text of a tokenizer.json that needs no other file.
std::string write_tokenizer(const TextFiles& files);

/// The `text` member of a version-2 index.
Json write_text_settings(const TextFiles& files);

}  // namespace lacuna
