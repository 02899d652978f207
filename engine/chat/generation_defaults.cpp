#include "engine/chat/generation_defaults.h"

#include <algorithm>

#include "engine/chat/generation_settings.h"

namespace lacuna {
namespace {

/// Settings that change an answer and that Lacuna lacks, each with its idle value.
constexpr std::pair<const char*, double> kLackingNumbers[] = {
    {"num_beams", 1},      {"typical_p", 1},      {"no_repeat_ngram_size", 0},
    {"min_new_tokens", 0}, {"epsilon_cutoff", 0}, {"eta_cutoff", 0},
    {"penalty_alpha", 0},  {"mirostat", 0},       {"xtc_probability", 0}};
constexpr const char* kLackingLists[] = {"bad_words_ids", "sequence_bias", "begin_suppress_tokens"};

}  // namespace

SamplingDefaults read_sampling_defaults(const JsonField& generation_config) {
  SamplingDefaults defaults;
  // A bad default must not cost the user the model.
  const auto take = [&](const char* key, const auto& use) {
    try {
      if (generation_config[key].present()) use(generation_config[key]);
    } catch (const Error& error) {
      defaults.warnings.push_back(concat("generation_config.json: ", error.what(), "; ignored"));
    }
  };
  const auto number = [&](const NumberRange& range, std::optional<float>& target) {
    take(range.name, [&](const JsonField& field) {
      target = static_cast<float>(field.number(range.lowest, range.highest));
    });
  };
  number(kTemperatureRange, defaults.temperature);
  number(kTopPRange, defaults.top_p);
  number(kMinPRange, defaults.min_p);
  number(kRepetitionPenaltyRange, defaults.repetition_penalty);
  number(kPresencePenaltyRange, defaults.presence_penalty);
  number(kFrequencyPenaltyRange, defaults.frequency_penalty);
  take("do_sample", [&](const JsonField& field) {
    if (!field.boolean(true)) defaults.temperature = 0;
  });
  take("top_k", [&](const JsonField& field) { defaults.top_k = read_top_k(field); });
  take("max_new_tokens", [&](const JsonField& field) {
    defaults.max_tokens = static_cast<int32_t>(field.count(1, INT32_MAX));
  });
  take("stop_strings",
       [&](const JsonField& field) { defaults.stop_strings = read_stop_strings(field); });
  take("suppress_tokens", [&](const JsonField& field) {
    for (const JsonField& id : field.items()) {
      if (id.number() < 0) continue;
      defaults.suppressed_tokens.push_back(static_cast<Token>(id.count(0, INT32_MAX)));
    }
  });

  const auto refuse_if = [](bool is_used, const JsonField& field) {
    if (is_used) fail(ErrorKind::unsupported, field.path(), " is not implemented");
  };
  for (const auto& setting : kLackingNumbers) {
    take(setting.first,
         [&](const JsonField& one) { refuse_if(one.number() != setting.second, one); });
  }
  for (const char* key : kLackingLists) {
    take(key, [&](const JsonField& one) { refuse_if(!one.array().empty(), one); });
  }
  return defaults;
}

void add_stop_tokens(const JsonField& ids, std::vector<Token>& tokens) {
  for (const JsonField& id : ids.one_or_more(kMaxStopTokens)) {
    if (id.number() < 0) continue;  // Some configs write -1 for none.
    const auto token = static_cast<Token>(id.count(0, INT32_MAX));
    if (std::ranges::count(tokens, token) == 0) tokens.push_back(token);
  }
}

void add_config_stop_tokens(const JsonField& config, std::vector<Token>& tokens) {
  add_stop_tokens(config["eos_token_id"], tokens);
  add_stop_tokens(config["text_config"]["eos_token_id"], tokens);
}

void add_listed_stop_tokens(const JsonField& generation_config, const Json::Array& model_configs,
                            std::vector<Token>& tokens) {
  const JsonField own = generation_config["eos_token_id"];
  if (own.present()) return add_stop_tokens(own, tokens);
  for (const Json& config : model_configs) add_config_stop_tokens(JsonField(config), tokens);
}

std::vector<Token> decide_stop_tokens(std::vector<Token> listed, const Tokenizer& tokenizer,
                                      std::string_view eos_spelling, Token turn_end) {
  const auto add = [&listed](Token token) {
    if (token != kNoToken) listed.push_back(token);
  };
  add(tokenizer.find(eos_spelling));
  if (listed.empty()) {
    // A version-1 file often comes with nothing but its tokenizer.json.
    for (const char* usual :
         {"</s>", "<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>"}) {
      if (tokenizer.bytes_of(tokenizer.find(usual)).empty()) add(tokenizer.find(usual));
    }
  }
  add(turn_end);
  return listed;
}

}  // namespace lacuna
