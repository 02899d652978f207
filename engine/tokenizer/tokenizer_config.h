// tokenizer_config.json and the files that went before it, as transformers reads them.
#pragma once

#include <filesystem>
#include <map>

#include "formats/base/json_field.h"

namespace lacuna {

constexpr const char* kToolTemplateFile = "additional_chat_templates/tool_use.jinja";

/// Spellings, by names such as "eos_token".
using NamedTokens = std::map<std::string, std::string, std::less<>>;

/// Added tokens that a tokenizer.json may lack, each as an entry of its `added_tokens`.
struct ConfiguredTokens {
  Json::Array stated;      ///< These outrank the tokenizer's own entries.
  Json::Array if_missing;  ///< These do not.

  [[nodiscard]] bool empty() const { return stated.empty() && if_missing.empty(); }
  /// False if the tokenizer had them all, as they are.
  bool add_to(Json& tokenizer) const;
};

struct TokenizerConfig {
  Json json;  ///< tokenizer_config.json, with the keys of special_tokens_map.json.
  std::string chat_template;
  std::string tool_template;  ///< The one named tool_use, if there are several.
  NamedTokens named_tokens;
  ConfiguredTokens added_tokens;
};

/// `defaults` stand in for the keys that no file has. A folder may have none of the files.
TokenizerConfig read_tokenizer_config(const std::filesystem::path& folder,
                                      const Json::Object& defaults = {});

/// What a folder's configs say of its tokenizer's class. Either member may be empty.
struct TokenizerClassName {
  std::string name;  ///< Without "Fast".
  std::string model_type;
};

TokenizerClassName read_tokenizer_class(const std::filesystem::path& folder);

/// Every key that ends in "_token", and the members of `extra_special_tokens`.
NamedTokens read_named_tokens(const JsonField& config);

}  // namespace lacuna
