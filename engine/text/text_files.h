#pragma once

// Gathers a model's tokenizer, chat template and stop tokens from wherever they are kept.

#include <filesystem>
#include <optional>
#include <vector>

#include "engine/text/chat_template.h"
#include "engine/token.h"
#include "formats/archive.h"

namespace lacuna {

struct TextFiles {
  std::string tokenizer;  ///< The text of tokenizer.json; empty if there is none.
  std::string tokenizer_origin;
  TextSettings settings;
  std::vector<Token> stop_tokens;
};

struct TextPlaces {
  const Archive* archive = nullptr;                               ///< Second choice.
  std::optional<std::filesystem::path> folder = std::nullopt;     ///< Third choice.
  std::optional<std::filesystem::path> tokenizer = std::nullopt;  ///< First: a file or its folder.
  std::optional<std::filesystem::path> config = std::nullopt;     ///< It may name stop tokens.
};

TextFiles read_text_files(const TextPlaces& places);

/// The `text` member of a version-2 index.
Json write_text_settings(const TextFiles& files);

}  // namespace lacuna
