#include "tools/server/request.h"

#include <algorithm>
#include <charconv>

#include "engine/api/requests.h"
#include "engine/chat/generation_settings.h"
#include "tools/sampling_fields.h"
#include "tools/server/chat_prompt.h"
#include "tools/server/fields.h"
#include "tools/server/unsupported.h"

namespace lacuna {
namespace {

constexpr size_t kMaxChoices = 128;

void read_text_prompt(const JsonField& json, const ServedModel& served,
                      CompletionRequest& request) {
  if (!asks_for_nothing(json["suffix"]) && (served.model.abilities() & LACUNA_CAN_INFILL) == 0) {
    throw ApiError(400,
                   concat(quote(served.name),
                          " does not support insert, since it has no tokens for filling in the "
                          "middle; leave out `suffix`"),
                   "suffix", "unsupported_parameter");
  }
  unsigned flags = 0;
  with(json, "add_special_tokens",
       [&](const JsonField& field) { flags = field.boolean(true) ? 0 : LACUNA_TOKENIZE_BARE; });
  with(json, "prompt", [&](const JsonField& given) {
    const auto is_token = [](const Json& item) { return item.get<int64_t>() != nullptr; };
    const bool is_wrapped =
        given.is<Json::Array>() && given.array().size() == 1 && !is_token(given.array()[0]);
    const JsonField prompt = is_wrapped ? given.items()[0] : given;
    if (!asks_for_nothing(json["suffix"])) {
      const std::string& suffix = json["suffix"].string();
      request.prompt = served.model.tokenize_infill(prompt.string(), suffix, served.context);
      return;
    }
    if (!prompt.is<Json::Array>()) {
      request.prompt = served.model.tokenize_within(prompt.string(), served.context, flags);
      return;
    }
    if (!std::ranges::all_of(prompt.array(), is_token)) {
      given.reject("one text or one list of tokens");
    }
    request.prompt = read_tokens(prompt, served.model);
  });
}

/// OpenAI's object of ids, or llama.cpp's list of pairs, where false is a ban.
void read_logit_bias(const JsonField& field, const Model& model, GenerateOptions& options) {
  if (asks_for_nothing(field)) return;
  const size_t last_token = model.info().vocabulary - 1;
  const auto add = [&](const Json& id, const Json& given) {
    const JsonField bias(given, field.path());
    const auto [name, lowest, highest] = kLogitBiasRange;
    const bool is_ban = bias.is<bool>() && !bias.boolean(true);
    options.biases.push_back(
        {static_cast<lacuna_token>(JsonField(id, field.path()).count(0, last_token)),
         static_cast<float>(is_ban ? lowest : bias.number(lowest, highest))});
  };
  if (field.is<Json::Array>()) {
    for (const JsonField& pair : field.items()) {
      if (pair.array().size() != 2) pair.reject("a token and its bias");
      add(pair.array()[0], pair.array()[1]);
    }
    return;
  }
  for (const auto& [key, bias] : field.object()) {
    int64_t id = 0;
    const char* end = key.data() + key.size();
    const auto [stop, error] = std::from_chars(key.data(), end, id);
    add(error == std::errc() && stop == end ? Json(id) : Json(key), bias);
  }
}

void read_stop_tokens(const JsonField& json, const Model& model, GenerateOptions& options) {
  with(json, "stop_token_ids", [&](const JsonField& field) {
    std::ignore = field.items(kMaxStopTokens);
    options.stop_token_ids = read_tokens(field, model);
  });
  with(json, "ignore_eos",
       [&](const JsonField& field) { options.ignore_eos = field.boolean(false) ? 1 : 0; });
}

void read_choices(const JsonField& json, CompletionRequest& request) {
  with(json, "n", [&](const JsonField& field) { request.choices = field.count(1, kMaxChoices); });
  with(json, "best_of", [&](const JsonField& field) {
    if (field.count(1, INT32_MAX) <= request.choices) return;
    throw ApiError(400, "this server does not support `best_of` over `n`", "best_of",
                   "unsupported_parameter");
  });
}

void read_reporting(const JsonField& json, CompletionRequest& request) {
  with(json, "stream", [&](const JsonField& field) { request.is_streamed = field.boolean(false); });
  with(json, "stream_options", [&](const JsonField& field) {
    request.streams_usage = field["include_usage"].boolean(false);
  });
  with(json, "return_progress", [&](const JsonField& field) {
    request.streams_progress = field.boolean(false) && request.is_streamed;
  });
  with(json, "logprobs", [&](const JsonField& field) {
    if (!request.is_chat && !field.is<bool>()) {
      request.top_logprobs = field.count(0, 20);
    } else if (field.boolean(false)) {
      request.top_logprobs = 0;
    }
  });
  with(json, "top_logprobs", [&](const JsonField& field) {
    if (request.top_logprobs) request.top_logprobs = field.count(0, 20);
    if (!request.top_logprobs && field.number() != 0) field.reject("`logprobs: true` with it");
  });
}

/// A whole reply is built in memory.
void limit_logprobs(const CompletionRequest& request, size_t context) {
  constexpr uint64_t kMaxLogprobs = 500'000;
  const uint64_t count =
      uint64_t{foreseen_tokens(request, context)} * (request.top_logprobs.value_or(0) + 1);
  if (count <= kMaxLogprobs) return;
  throw ApiError(400,
                 concat("the reply could have ", count, " log-probabilities, over the limit of ",
                        kMaxLogprobs, "; lower `n` or `max_tokens`, or stream it"),
                 "n");
}

}  // namespace

size_t foreseen_tokens(const CompletionRequest& request, size_t context) {
  if (!request.top_logprobs || request.is_streamed || request.choices == 1) return 0;
  // Few answers fill a long context. The memory budget counts those that do, as they grow.
  constexpr size_t kLongAnswer = 4096;
  const int32_t limit = request.options.max_tokens;
  return request.choices * std::min(limit < 0 ? kLongAnswer : static_cast<size_t>(limit), context);
}

CompletionRequest read_settings(const JsonField& json, const ServedModel& served, bool is_chat) {
  CompletionRequest request{.is_chat = is_chat, .options = served.defaults};
  refuse_unsupported_fields(json);
  request.cache_salt = read_cache_salt(json, served.client);
  request.options.skip_prompt_cache = json["cache_prompt"].boolean(true) ? 0 : 1;
  read_sampling(json, request.options);
  read_stop_tokens(json, served.model, request.options);
  read_choices(json, request);
  read_reporting(json, request);
  limit_logprobs(request, served.context);
  request.options.wants_all_logits = request.top_logprobs ? 1 : 0;
  with(json, "logit_bias",
       [&](const JsonField& field) { read_logit_bias(field, served.model, request.options); });
  return request;
}

void read_text_constraint(const JsonField& json, const Model& model, GenerateOptions& options) {
  with(json, "tools", [](const JsonField& field) {
    if (!asks_for_nothing(field)) field.reject("none, since only a chat can have tools");
  });
  with(json, "tool_choice", [](const JsonField& field) {
    if (asks_for_nothing(field) || field.string() == "none" || field.string() == "auto") return;
    field.reject("auto or none, since only a chat can have tools");
  });
  try {
    const std::optional<ConstraintField> constraint = read_constraint_field(json);
    if (!constraint) return;
    if (!constraint->field.present()) constraint->field.reject("a schema");
    options.answer_form = compile_form(model, *constraint);
  } catch (...) {
    blame("");
  }
}

void expect_fitting_prompt(const CompletionRequest& request, size_t context, const char* key) {
  if (request.prompt.empty()) throw ApiError(400, concat('`', key, "` is missing or empty"), key);
  if (request.prompt.size() < context) return;
  throw ApiError(400,
                 concat("the prompt has ", request.prompt.size(), " tokens, but the context holds ",
                        context, ", and the answer needs room too"),
                 key, kContextExceeded);
}

CompletionRequest read_chat(Json& body, const ServedModel& served, Overflow overflow) {
  const JsonField json(body);
  refuse_field(json, "suffix", "it belongs to a completion");
  CompletionRequest request = read_settings(json, served, true);
  with(json, "add_special_tokens", [](const JsonField& field) {
    if (field.boolean(false)) field.reject("false, since the chat template writes them");
  });
  read_chat_prompt(body, served, overflow, request);
  // A continuation may well begin with a space.
  request.options.is_answer = json["continue_final_message"].boolean(false) ? 0 : 1;
  expect_fitting_prompt(request, served.context, "messages");
  return request;
}

CompletionRequest read_completion(const JsonField& json, const ServedModel& served) {
  CompletionRequest request = read_settings(json, served, false);
  read_text_prompt(json, served, request);
  read_text_constraint(json, served.model, request.options);
  expect_fitting_prompt(request, served.context, "prompt");
  return request;
}

}  // namespace lacuna
