#include "tools/server/request.h"

#include <algorithm>

#include "formats/generation_settings.h"
#include "tools/messages.h"
#include "tools/server/fields.h"
#include "tools/server/unsupported.h"

namespace lacuna {
namespace {

constexpr size_t kMaxMessages = 4096;
constexpr size_t kMaxChoices = 128;
constexpr size_t kMaxVariables = 1000;
constexpr size_t kMaxVariableBytes = size_t{256} << 10;

void read_text_prompt(const JsonField& json, const ServedModel& served,
                      CompletionRequest& request) {
  unsigned flags = 0;
  with(json, "add_special_tokens",
       [&](const JsonField& field) { flags = field.boolean(true) ? 0 : LACUNA_TOKENIZE_BARE; });
  with(json, "prompt", [&](const JsonField& given) {
    const auto is_token = [](const Json& item) { return item.get<int64_t>() != nullptr; };
    const bool is_wrapped =
        given.is<Json::Array>() && given.array().size() == 1 && !is_token(given.array()[0]);
    const JsonField prompt = is_wrapped ? given.items()[0] : given;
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

size_t read_chat_ending(const JsonField& json) {
  size_t ending = LACUNA_CHAT_NEW_ANSWER;
  with(json, "continue_final_message", [&](const JsonField& field) {
    if (field.boolean(false)) ending = LACUNA_CHAT_CONTINUED;
  });
  with(json, "add_generation_prompt", [&](const JsonField& field) {
    if (ending == LACUNA_CHAT_CONTINUED && field.boolean(false)) {
      field.reject("false, since continue_final_message is true");
    }
    if (ending == LACUNA_CHAT_NEW_ANSWER && !field.boolean(true)) ending = LACUNA_CHAT_CLOSED;
  });
  return ending;
}

/// As JSON text.
std::string read_template_variables(const JsonField& json) {
  Json::Object variables;
  with(json, "reasoning_effort", [&](const JsonField& field) {
    variables.emplace_back("reasoning_effort", field.string());
    if (field.string() == "none") variables.emplace_back("enable_thinking", false);
  });
  with(json, "chat_template_kwargs", [&](const JsonField& field) {
    if (field.object().size() > kMaxVariables) {
      field.reject(concat("at most ", kMaxVariables, " variables"));
    }
    if (field["messages"].stated()) field["messages"].reject("nothing");
    variables.insert(variables.end(), field.object().begin(), field.object().end());
  });
  std::string text = Json(std::move(variables)).dump();
  if (text.size() > kMaxVariableBytes) {
    throw ApiError(
        400, concat("the template's variables are over the limit of ", kMaxVariableBytes, " bytes"),
        "chat_template_kwargs");
  }
  return text;
}

void read_chat_prompt(const JsonField& json, const ServedModel& served,
                      CompletionRequest& request) {
  const std::string variables = read_template_variables(json);
  ChatOptions options;
  options.variables = variables.c_str();
  options.ending = read_chat_ending(json);
  options.context = served.context;
  with(json, "add_special_tokens", [](const JsonField& field) {
    if (field.boolean(false)) field.reject("false, since the chat template writes them");
  });
  // A continuation may well begin with a space.
  request.options.is_answer = options.ending == LACUNA_CHAT_CONTINUED ? 0 : 1;
  with(json, "messages", [&](const JsonField& list) {
    std::vector<Message> messages;
    for (const JsonField& message : list.items(kMaxMessages)) {
      if (!message["tool_calls"].items().empty()) message["tool_calls"].reject("none");
      messages.push_back(read_message(message));
    }
    request.prompt = served.model.tokenize_chat(messages, options);
  });
}

void read_sampling(const JsonField& json, GenerateOptions& options) {
  const auto read = [&json](NumberRange range, float& target) {
    with(json, range.name, [&](const JsonField& field) {
      target = static_cast<float>(field.number(range.lowest, range.highest));
    });
  };
  read({"temperature", 0, 2}, options.temperature);
  read(kTopPRange, options.top_p);
  read(kMinPRange, options.min_p);
  read(kPresencePenaltyRange, options.presence_penalty);
  read(kFrequencyPenaltyRange, options.frequency_penalty);
  for (const char* name : {"repeat_penalty", "repetition_penalty"}) {
    read({name, kRepetitionPenaltyRange.lowest, kRepetitionPenaltyRange.highest},
         options.repetition_penalty);
  }
  with(json, "repeat_last_n", [&](const JsonField& field) {
    if (field.number() == 0) options.repetition_penalty = 1;
    if (field.number() > 0) options.repetition_window = field.count(1, INT32_MAX);
  });
  with(json, "top_k", [&](const JsonField& field) { options.top_k = read_top_k(field); });
  with(json, "seed", [&](const JsonField& field) {
    // Clients of other servers send -1 for a random one.
    if (field.number() == -1) return;
    options.seed = field.number() < 0 ? static_cast<uint64_t>(std::min(-field.number(), 9e18))
                                      : field.integer(0, UINT64_MAX) % LACUNA_RANDOM_SEED;
  });
}

void read_endings(const JsonField& json, const Model& model, GenerateOptions& options) {
  for (const char* key : {"n_predict", "max_tokens", "max_completion_tokens"}) {
    with(json, key, [&](const JsonField& field) {
      options.max_tokens =
          field.number() == -1 ? -1 : static_cast<int32_t>(field.count(0, INT32_MAX));
    });
  }
  with(json, "stop",
       [&](const JsonField& field) { options.stop_strings = read_stop_strings(field); });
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
  with(json, "logprobs", [&](const JsonField& field) {
    if (request.endpoint == Endpoint::completions && !field.is<bool>()) {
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

/// A whole reply is built in memory, where each log-probability takes most of a kilobyte.
void limit_logprobs(const CompletionRequest& request, size_t context) {
  constexpr uint64_t kMaxLogprobs = 500'000;
  if (!request.top_logprobs || request.is_streamed || request.choices == 1) return;
  const uint64_t tokens = std::min(static_cast<size_t>(request.options.max_tokens), context);
  const uint64_t count = request.choices * tokens * (*request.top_logprobs + 1);
  if (count <= kMaxLogprobs) return;
  throw ApiError(400,
                 concat("the reply could have ", count, " log-probabilities, over the limit of ",
                        kMaxLogprobs, "; lower `n` or `max_tokens`, or stream it"),
                 "n");
}

}  // namespace

ServedModel::ServedModel(const Model& served, size_t tokens)
    : model(served), context(tokens), chat_defaults(served.generate_options()) {
  GenerateOptions brief;
  brief.max_tokens = 16;  // As in OpenAI's API.
  completion_defaults = served.generate_options(brief);
}

CompletionRequest read_request(Endpoint endpoint, std::string_view body,
                               const ServedModel& served) {
  const Json document = parse_body(body, served.context);
  const JsonField json(document);
  const bool is_chat = endpoint == Endpoint::chat;
  CompletionRequest request{endpoint};
  request.options = is_chat ? served.chat_defaults : served.completion_defaults;
  refuse_unsupported_fields(json);
  read_sampling(json, request.options);
  read_endings(json, served.model, request.options);
  read_choices(json, request);
  read_reporting(json, request);
  limit_logprobs(request, served.context);
  (is_chat ? read_chat_prompt : read_text_prompt)(json, served, request);

  const char* key = is_chat ? "messages" : "prompt";
  if (request.prompt.empty()) throw ApiError(400, concat('`', key, "` is missing or empty"), key);
  if (request.prompt.size() >= served.context) {
    throw ApiError(
        400,
        concat("the prompt has ", request.prompt.size(), " tokens, but the context holds ",
               served.context, ", and the answer needs room too"),
        key, kContextExceeded);
  }
  return request;
}

}  // namespace lacuna
