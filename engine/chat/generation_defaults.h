// The one place that decides where a model's answers stop, and how they are sampled by default.
#pragma once

#include <optional>

#include "engine/tokenizer/tokenizer.h"

namespace lacuna {

/// What generation_config.json says. Lacuna's own defaults apply where it is silent.
struct SamplingDefaults {
  std::optional<float> temperature, top_p, min_p;
  std::optional<float> repetition_penalty, presence_penalty, frequency_penalty;
  std::optional<int32_t> top_k, max_tokens;
  std::vector<std::string> stop_strings;
  std::vector<Token> suppressed_tokens;  ///< They are never picked.
  std::vector<std::string> warnings;     ///< Of the settings that are not followed.
};

SamplingDefaults read_sampling_defaults(const JsonField& generation_config);

/// Adds the `eos_token_id` of a generation config, or else those of the model's configs.
void add_listed_stop_tokens(const JsonField& generation_config, const Json::Array& model_configs,
                            std::vector<Token>& tokens);
/// A model that also reads images has an `eos_token_id` in its `text_config` too.
void add_config_stop_tokens(const JsonField& config, std::vector<Token>& tokens);
/// `ids` is absent, one id or a list.
void add_stop_tokens(const JsonField& ids, std::vector<Token>& tokens);

/// The listed ones, the tokenizer's EOS, and the token with which the chat template ends an
/// assistant's turn, which may be kNoToken.
std::vector<Token> decide_stop_tokens(std::vector<Token> listed, const Tokenizer& tokenizer,
                                      std::string_view eos_spelling, Token turn_end);

}  // namespace lacuna
