#include "tools/server/request.h"

#include <algorithm>

#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "tools/flag_names.h"
#include "tools/server/api_error.h"

namespace lacuna {
namespace {

constexpr size_t kMaxMessages = 4096;
constexpr size_t kMaxChoices = 128;

/// Calls `use` on a member that is present, and blames it for a failure.
template <class Use>
void with(const JsonField& json, const char* key, const Use& use) {
  try {
    if (json[key].present()) use(json[key]);
  } catch (const Error& error) {
    throw ApiError(400, error.what(), key);
  } catch (const Exception& error) {
    if (error.status() == LACUNA_OUT_OF_MEMORY) throw;
    throw ApiError(400, with_flag_names(error.what()), key);
  }
}

/// Clients often spell out a default that asks for nothing.
bool asks_for_nothing(std::string_view key, const JsonField& field) {
  if (key == "response_format") return field["type"].string("") == "text";
  if (key == "modalities") return field.items().size() == 1 && field.items()[0].string() == "text";
  if (field.is<bool>()) return !field.boolean(false);
  if (field.is<Json::Array>()) return field.array().empty();
  if (field.is<Json::Object>()) return field.object().empty();
  const std::string& text = field.string();
  return text.empty() || (key != "suffix" && (text == "none" || text == "auto"));
}

void refuse_unsupported(const JsonField& json) {
  for (const char* key : {"tools", "tool_choice", "functions", "function_call", "response_format",
                          "echo", "suffix", "logit_bias", "audio", "modalities"}) {
    with(json, key, [key](const JsonField& field) {
      if (asks_for_nothing(key, field)) return;
      throw ApiError(400, concat("this server does not support `", key, "` with that value"), key,
                     "unsupported_parameter");
    });
  }
}

std::string read_content(const JsonField& content) {
  if (!content.is<Json::Array>()) return content.string();
  std::string text;
  for (const JsonField& part : content.items(kMaxMessages)) {
    if (part["type"].string() != "text") part["type"].reject("\"text\"");
    text += part["text"].string();
  }
  return text;
}

std::vector<Message> read_messages(const JsonField& list) {
  std::vector<Message> messages;
  for (const JsonField& message : list.items(kMaxMessages)) {
    if (!message["tool_calls"].items().empty()) message["tool_calls"].reject("none");
    const std::string& role = message["role"].string();
    const bool is_silent = role == "assistant" && !message["content"].present();
    messages.push_back(
        {role == "developer" ? "system" : role, is_silent ? "" : read_content(message["content"])});
  }
  return messages;
}

std::vector<lacuna_token> read_prompt(const JsonField& given, const Model& model) {
  const bool is_wrapped = given.is<Json::Array>() && given.array().size() == 1 &&
                          given.array()[0].get<int64_t>() == nullptr;
  const JsonField prompt = is_wrapped ? given.items()[0] : given;
  if (!prompt.is<Json::Array>()) return model.tokenize(prompt.string());
  const size_t last_token = model.info().vocabulary - 1;
  std::vector<lacuna_token> tokens;
  for (const Json& item : prompt.array()) {
    if (item.get<int64_t>() == nullptr) given.reject("one text or one list of tokens");
    tokens.push_back(static_cast<lacuna_token>(JsonField(item, "prompt").count(0, last_token)));
  }
  return tokens;
}

void read_sampling(const JsonField& json, GenerateOptions& options) {
  const auto read = [&json](const char* key, double lowest, double highest, float& target) {
    with(json, key, [&](const JsonField& field) {
      if (!(field.number() >= lowest && field.number() <= highest)) {
        field.reject(concat("a number from ", lowest, " to ", highest));
      }
      target = static_cast<float>(field.number());
    });
  };
  read("temperature", 0, 2, options.temperature);
  read("top_p", 0, 1, options.top_p);
  read("min_p", 0, 1, options.min_p);
  read("presence_penalty", -2, 2, options.presence_penalty);
  read("frequency_penalty", -2, 2, options.frequency_penalty);
  read("repetition_penalty", 0.01, 100, options.repetition_penalty);
  with(json, "top_k", [&](const JsonField& field) {
    options.top_k = field.number() < 0 ? 0 : static_cast<int32_t>(field.count(0, INT32_MAX));
  });
  with(json, "seed", [&](const JsonField& field) {
    // Clients of other servers send -1 for a random one.
    if (field.number() == -1) return;
    options.seed = field.number() < 0 ? static_cast<uint64_t>(std::min(-field.number(), 9e18))
                                      : field.integer(0, INT64_MAX);
  });
}

void read_limits(const JsonField& json, GenerateOptions& options) {
  for (const char* key : {"max_tokens", "max_completion_tokens"}) {
    with(json, key, [&](const JsonField& field) {
      options.max_tokens = static_cast<int32_t>(field.count(0, INT32_MAX));
    });
  }
  with(json, "stop", [&](const JsonField& field) {
    for (const JsonField& stop : field.is<Json::Array>() ? field.items(64) : std::vector{field}) {
      if (stop.string().size() > 1024 || stop.string().find('\0') != std::string::npos) {
        stop.reject("at most 1024 bytes, none of them zero");
      }
      if (!stop.string().empty()) options.stop_strings.push_back(stop.string());
    }
  });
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

Json parse_body(std::string_view body) {
  try {
    Json json = Json::parse(body);
    std::ignore = JsonField(json).object();
    return json;
  } catch (const Error& error) {
    throw ApiError(400, concat("the body is not a JSON object: ", error.what()));
  }
}

}  // namespace

CompletionRequest read_request(Endpoint endpoint, std::string_view body, const Model& model,
                               size_t context) {
  const Json document = parse_body(body);
  const JsonField json(document);
  const bool is_chat = endpoint == Endpoint::chat;
  CompletionRequest request{endpoint};
  request.options.is_answer = is_chat ? 1 : 0;
  request.options.max_tokens = is_chat ? -1 : 16;
  refuse_unsupported(json);
  read_sampling(json, request.options);
  read_limits(json, request.options);
  read_choices(json, request);
  read_reporting(json, request);
  limit_logprobs(request, context);

  const char* key = is_chat ? "messages" : "prompt";
  with(json, key, [&](const JsonField& field) {
    request.prompt =
        is_chat ? model.tokenize_chat(read_messages(field)) : read_prompt(field, model);
  });
  if (request.prompt.empty()) throw ApiError(400, concat('`', key, "` is missing or empty"), key);
  if (request.prompt.size() > context) {
    throw ApiError(400,
                   concat("the prompt has ", request.prompt.size(),
                          " tokens, but the context holds ", context),
                   key, "context_length_exceeded");
  }
  return request;
}

}  // namespace lacuna
