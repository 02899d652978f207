#include "tools/server/request.h"

#include <algorithm>
#include <charconv>

#include "engine/api/requests.h"
#include "engine/chat/generation_settings.h"
#include "tools/server/fields.h"
#include "tools/server/unsupported.h"

namespace lacuna {
namespace {

constexpr size_t kMaxChoices = 128;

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

void read_chat_prompt(const JsonField& json, const ServedModel& served,
                      CompletionRequest& request) {
  with(json, "add_special_tokens", [](const JsonField& field) {
    if (field.boolean(false)) field.reject("false, since the chat template writes them");
  });
  try {
    PreparedChat chat = prepare_chat(served.model, json, served.context);
    request.prompt = std::move(chat.prompt);
    request.options.answer_form = std::move(chat.form);
  } catch (...) {
    blame("messages");
  }
  // A continuation may well begin with a space.
  request.options.is_answer = json["continue_final_message"].boolean(false) ? 0 : 1;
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
  const auto read_seed = [&](const JsonField& field) {
    // Clients of other servers send -1 for a random one.
    if (field.number() == -1) return;
    options.seed = field.number() < 0 ? static_cast<uint64_t>(std::min(-field.number(), 9e18))
                                      : field.integer(0, UINT64_MAX) % LACUNA_RANDOM_SEED;
  };
  for (const char* key : {"random_seed", "seed"}) with(json, key, read_seed);
}

void read_endings(const JsonField& json, const Model& model, GenerateOptions& options) {
  for (const char* key : {"num_predict", "n_predict", "max_new_tokens", "max_output_tokens",
                          "max_tokens", "max_completion_tokens"}) {
    with(json, key, [&](const JsonField& field) {
      options.max_tokens =
          field.number() == -1 ? -1 : static_cast<int32_t>(field.count(0, INT32_MAX));
    });
  }
  with(json, "stop",
       [&](const JsonField& field) { options.stop_strings = read_stop_strings(field); });
  with(json, "stop_sequences", [&](const JsonField& field) {
    if (!json["stop"].present()) options.stop_strings.clear();
    std::ranges::move(read_stop_strings(field), std::back_inserter(options.stop_strings));
  });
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

ServedModel::ServedModel(const Model& served, std::string model_name, size_t tokens)
    : model(served),
      name(std::move(model_name)),
      context(tokens),
      chat_defaults(served.generate_options()) {
  GenerateOptions brief;
  brief.max_tokens = 16;  // As in OpenAI's API.
  completion_defaults = served.generate_options(brief);
}

CompletionRequest read_request(Endpoint endpoint, std::string_view body, std::string_view client,
                               const ServedModel& served) {
  const Json document = parse_body(body, served.context);
  const JsonField json(document);
  const bool is_chat = endpoint == Endpoint::chat;
  CompletionRequest request{endpoint};
  request.options = is_chat ? served.chat_defaults : served.completion_defaults;
  refuse_unsupported_fields(json);
  request.cache_salt = read_cache_salt(json, client);
  request.options.skip_prompt_cache = json["cache_prompt"].boolean(true) ? 0 : 1;
  read_sampling(json, request.options);
  read_endings(json, served.model, request.options);
  read_choices(json, request);
  read_reporting(json, request);
  limit_logprobs(request, served.context);
  request.options.wants_all_logits = request.top_logprobs ? 1 : 0;
  with(json, "logit_bias",
       [&](const JsonField& field) { read_logit_bias(field, served.model, request.options); });
  if (is_chat) {
    read_chat_prompt(json, served, request);
  } else {
    read_text_prompt(json, served, request);
    read_text_constraint(json, served.model, request.options);
  }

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
