#include "tools/server/unsupported.h"

#include "engine/chat/request_fields.h"
#include "formats/base/error.h"
#include "tools/server/api_error.h"

namespace lacuna {
namespace {

// Clients often spell out a default that asks for nothing.

bool is_blank(const JsonField& field) { return field.is<std::string>() && field.string().empty(); }

bool is_empty(const JsonField& field) { return asks_for_nothing(field); }

bool is_no_choice(const JsonField& field) {
  return is_empty(field) || field.string() == "none" || field.string() == "auto";
}

bool is_text_only(const JsonField& field) {
  return field.array().size() == 1 && field.items()[0].string() == "text";
}

bool is_true(const JsonField& field) { return field.boolean(true); }
bool is_not_positive(const JsonField& field) { return field.number() <= 0; }
bool is_one_or_more(const JsonField& field) { return field.number() >= 1; }
bool never(const JsonField& /*field*/) { return false; }

struct UnsupportedField {
  const char* key;
  bool (*is_idle)(const JsonField& field);
};

constexpr UnsupportedField kUnsupportedFields[] = {
    // OpenAI's
    {"functions", is_no_choice},
    {"function_call", is_no_choice},
    {"echo", is_no_choice},
    {"audio", is_no_choice},
    {"modalities", is_text_only},
    {"web_search_options", never},
    // llama.cpp's
    {"grammar_lazy", is_empty},
    {"lora", is_empty},
    {"n_probs", is_not_positive},
    {"mirostat", is_not_positive},
    {"dry_multiplier", is_not_positive},
    {"xtc_probability", is_not_positive},
    {"dynatemp_range", is_not_positive},
    {"top_n_sigma", is_not_positive},
    {"t_max_predict_ms", is_not_positive},
    {"typical_p", is_one_or_more},
    {"tfs_z", is_one_or_more},
    {"top_a", is_not_positive},
    {"system_prompt", is_empty},
    {"image_data", is_empty},
    // Ollama's, and those of APIs that have the system prompt apart from the messages
    {"options", is_empty},
    {"images", is_empty},
    {"raw", is_empty},
    {"template", is_empty},
    {"context", is_empty},
    {"system", is_empty},
    {"instructions", is_empty},
    // The settings of the Responses API and of Gemini
    {"text", is_empty},
    {"generationConfig", is_empty},
    {"generation_config", is_empty},
    // SGLang's and transformers'
    {"regex", is_empty},
    {"ebnf", is_empty},
    {"stop_regex", is_empty},
    {"min_new_tokens", is_not_positive},
    {"no_repeat_ngram_size", is_not_positive},
    // vLLM's
    {"logits_processors", is_empty},
    {"guided_json", is_blank},
    {"guided_regex", is_empty},
    {"guided_choice", is_empty},
    {"guided_grammar", is_empty},
    {"structured_outputs", is_empty},
    {"allowed_token_ids", is_empty},
    {"bad_words", is_empty},
    {"chat_template", is_empty},
    {"documents", is_empty},
    {"use_beam_search", is_empty},
    {"include_stop_str_in_output", is_empty},
    {"return_token_ids", is_empty},
    {"skip_special_tokens", is_true},
    {"min_tokens", is_not_positive},
    {"prompt_logprobs", never},
    {"truncate_prompt_tokens", never},
};

}  // namespace

void refuse_unsupported_fields(const JsonField& request) {
  for (const auto& [key, is_idle] : kUnsupportedFields) {
    try {
      if (!request[key].present() || is_idle(request[key])) continue;
    } catch (const Error&) {  // A value of another type asks for something too.
    }
    throw ApiError(400, concat("this server does not support `", key, "` with that value"), key,
                   "unsupported_parameter");
  }
}

}  // namespace lacuna
