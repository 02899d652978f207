#pragma once

#include "engine/token.h"
#include "engine/tokenizer/tokenizer_config.h"

namespace lacuna {

/// A model's tokenizer, chat template and generation config, as they were read.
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
  Json embedding = {};  ///< See load/embedding_files.h.
};

}  // namespace lacuna
