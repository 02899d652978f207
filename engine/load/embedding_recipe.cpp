#include "engine/load/embedding_recipe.h"

#include <algorithm>

#include "engine/load/embedding_files.h"

namespace lacuna {
namespace {

[[noreturn]] void refuse_for_embeddings(std::string_view what) {
  fail(ErrorKind::unsupported, "this model's embeddings need ", what, ", which is not implemented");
}

[[noreturn]] void refuse_setting(const JsonField& field) {
  refuse_for_embeddings(concat(field.path(), " = ", quote(field.value().dump())));
}

void expect_setting(const JsonField& field, std::string_view usual) {
  if (field.string(usual) != usual) refuse_setting(field);
}

/// A later sentence-transformers may have settings that change the embedding.
void refuse_other_settings(const JsonField& config, std::initializer_list<std::string_view> known) {
  if (!config.present()) return;
  for (const auto& [key, value] : config.object()) {
    const std::string text = value.dump();
    const bool asks_nothing = text == "null" || text == "false" || text == "{}";
    if (!asks_nothing && std::ranges::count(known, key) == 0) refuse_setting(config[key]);
  }
}

void check_modules(const JsonField& modules) {
  if (!modules.present()) return;
  const std::vector<JsonField> entries = modules.items();
  for (size_t i = 0; i < entries.size(); ++i) {
    // Every embedding gets unit length, so Normalize adds nothing.
    if (is_module(entries[i], i == 0 ? "Transformer" : i == 1 ? "Pooling" : "Normalize")) continue;
    refuse_for_embeddings(concat("the module ", quote(entries[i]["type"].string())));
  }
  if (entries.size() < 2) modules.reject("a Transformer and a Pooling module");
}

/// Such models borrow a decoder's name, and most often let a token see the later ones too.
void check_attention(const JsonField& config) {
  const JsonField bidirectional = config["use_bidirectional_attention"];
  if (bidirectional.is<bool>() && bidirectional.boolean(false)) refuse_setting(bidirectional);
  const JsonField own_code = config["auto_map"]["AutoModel"];
  if (own_code.present()) refuse_setting(own_code);
}

void cut(std::vector<Token>& tokens, size_t kept, bool cuts_start) {
  if (cuts_start) tokens.erase(tokens.begin(), tokens.end() - static_cast<ptrdiff_t>(kept));
  tokens.resize(kept);
}

}  // namespace

EmbeddingRecipe::EmbeddingRecipe(const JsonField& files, size_t hidden_size, size_t trained_context)
    : is_stated_(files["pooling"].present()) {
  if (files["fault"].present()) fail(ErrorKind::malformed, files["fault"].string());
  check_modules(files[kModulesFile]);
  check_attention(files["config.json"]);
  read_pooling(files["pooling"]);
  whole_dimensions_ = poolings_.size() * hidden_size;
  read_transformer(files[kTransformerFile]);
  read_prompts(files[kPromptsFile]);

  const JsonField tokenizer = files["tokenizer_config.json"];
  const JsonField limit =
      files[kTransformerFile]["max_seq_length"].or_else(tokenizer["model_max_length"]);
  // A limit that only repeats the model's context is none of its own.
  if (limit.present() && limit.number() < static_cast<double>(trained_context)) {
    max_tokens_ = limit.count(1, INT32_MAX);
  }
  cuts_start_ = tokenizer["truncation_side"].string("right") == "left";
}

void EmbeddingRecipe::read_pooling(const JsonField& config) {
  for (const JsonField& mode : config["pooling_mode"].one_or_more(std::size(kPoolings))) {
    const auto* known = std::ranges::find(kPoolings, mode.string(), &PoolingInfo::name);
    if (known == std::end(kPoolings)) {
      refuse_for_embeddings(concat("the pooling mode ", quote(mode.string())));
    }
    poolings_.push_back(known->pooling);
  }
  pools_prompt_ = config["include_prompt"].boolean(true);
  if (!poolings_.empty()) return;
  for (const PoolingInfo& known : kPoolings) {
    if (config[known.old_key].boolean(false)) poolings_.push_back(known.pooling);
  }
  if (poolings_.empty()) poolings_.push_back(Pooling::mean);
  if (!config.present()) return;
  for (const auto& [key, value] : config.object()) {
    const bool is_unknown_flag = key.starts_with("pooling_mode_") &&
                                 std::ranges::count(kPoolings, key, &PoolingInfo::old_key) == 0;
    if (is_unknown_flag && config[key].boolean(false)) refuse_setting(config[key]);
  }
}

void EmbeddingRecipe::read_transformer(const JsonField& config) {
  refuse_other_settings(config, {"max_seq_length", "transformer_task", "modality_config",
                                 "module_output_name", "processing_kwargs", "unpad_inputs"});
  expect_setting(config["transformer_task"], "feature-extraction");
  expect_setting(config["module_output_name"], "token_embeddings");
  const JsonField message = config["modality_config"]["message"];
  const JsonField modality = message.or_else(config["modality_config"]["text"]);
  expect_setting(modality["method"], "forward");
  expect_setting(modality["method_output_name"], "last_hidden_state");
  refuse_other_settings(config["processing_kwargs"], {"chat_template"});
  if (!message.present()) return;
  expect_setting(message["format"], "flat");
  const JsonField chat = config["processing_kwargs"]["chat_template"];
  if (chat.present()) {
    // Even a false one may be a variable of the template.
    for (const auto& [key, value] : chat.object()) {
      if (key != "add_generation_prompt") refuse_setting(chat[key]);
    }
  }
  chat_ending_ =
      chat["add_generation_prompt"].boolean(false) ? ChatEnding::new_answer : ChatEnding::closed;
}

void EmbeddingRecipe::read_prompts(const JsonField& config) {
  expect_setting(config["model_type"], "SentenceTransformer");
  if (const JsonField prompts = config["prompts"]; prompts.present()) {
    for (const auto& [name, text] : prompts.object()) prompts_[name] = prompts[name].string("");
  }
  default_prompt_name_ = config["default_prompt_name"].string("");
  if (!default_prompt_name_.empty() && !prompts_.contains(default_prompt_name_)) {
    config["default_prompt_name"].reject("the name of one of the prompts");
  }
  const JsonField kept = config["truncate_dim"];
  usual_dimensions_ =
      std::min(kept.present() ? kept.count(1, INT32_MAX) : SIZE_MAX, whole_dimensions_);
}

size_t EmbeddingRecipe::dimensions(size_t wanted) const {
  if (wanted > whole_dimensions_) {
    fail(ErrorKind::invalid_argument, "dimensions: expected at most the model's ",
         whole_dimensions_, ", found ", wanted);
  }
  return wanted != 0 ? wanted : usual_dimensions_;
}

std::string EmbeddingRecipe::prompt(const char* name) const {
  const std::string wanted = name != nullptr ? name : default_prompt_name_;
  if (wanted.empty()) return "";
  std::string names;
  for (const auto& [known, text] : prompts_) {
    if (known == wanted) return text;
    names += concat(names.empty() ? "" : ", ", quote(known));
  }
  fail(ErrorKind::invalid_argument, "the model has no prompt named ", quote(wanted), "; it has ",
       names.empty() ? "none" : names);
}

std::vector<Token> EmbeddingRecipe::encode_as_chat(const TextCodec& codec,
                                                   const std::string& prompt, std::string_view text,
                                                   size_t context) const {
  std::vector<ChatMessage> messages;
  if (!prompt.empty()) messages.push_back({"system", prompt});
  messages.push_back({"user", std::string(text)});
  return codec.encode_chat(messages, {.ending = chat_ending_.value_or(ChatEnding::closed)},
                           context);
}

std::vector<Token> EmbeddingRecipe::encode(const TextCodec& codec, const std::string& prompt,
                                           std::string_view text, size_t context,
                                           bool may_be_cut) const {
  const Tokenizer& tokenizer = codec.tokenizer();
  const size_t early_limit = may_be_cut ? 0 : context;
  std::vector<Token> tokens =
      chat_ending_ ? encode_as_chat(codec, prompt, text, early_limit)
                   : tokenizer.encode(concat(prompt, text), {.context = early_limit});
  const size_t limit =
      std::min(context != 0 ? context : SIZE_MAX, max_tokens_ != 0 ? max_tokens_ : SIZE_MAX);
  if (may_be_cut && !chat_ending_) tokenizer.truncate(tokens, limit, cuts_start_);
  if (may_be_cut && chat_ending_ && tokens.size() > limit) {
    // The template's own tokens stay.
    std::vector<Token> own = tokenizer.encode(text, {.is_bare = true, .is_from_user = true});
    while (tokens.size() > limit && !own.empty()) {
      cut(own, own.size() - std::min(own.size(), tokens.size() - limit), cuts_start_);
      tokens = encode_as_chat(codec, prompt, tokenizer.decode(own), 0);
    }
  }
  fit(tokens, false);
  return tokens;
}

void EmbeddingRecipe::fit(std::vector<Token>& tokens, bool may_be_cut) const {
  if (max_tokens_ == 0 || tokens.size() <= max_tokens_) return;
  if (may_be_cut) return cut(tokens, max_tokens_, cuts_start_);
  fail(ErrorKind::context_full, "the text has ", tokens.size(),
       " tokens, but the model embeds at most ", max_tokens_,
       "; split it, or have it cut with `truncate`");
}

size_t EmbeddingRecipe::unpooled_tokens(const TextCodec& codec, const std::string& prompt) const {
  // sentence-transformers does not look for the prompt within a chat template.
  if (pools_prompt_ || prompt.empty() || chat_ending_) return 0;
  const std::vector<Token> tokens = encode(codec, prompt, "", 0, true);
  const bool has_end_token =
      !tokens.empty() && !codec.tokenizer().control_spelling(tokens.back()).empty();
  return tokens.size() - (has_end_token ? 1 : 0);
}

}  // namespace lacuna
