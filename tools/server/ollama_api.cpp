// The routes of Ollama's API that run a model.
#include "engine/chat/request_fields.h"
#include "formats/base/ascii.h"
#include "tools/keep_alive.h"
#include "tools/sampling_fields.h"
#include "tools/server/fields.h"
#include "tools/server/logprobs.h"
#include "tools/server/ollama_fields.h"
#include "tools/server/routes.h"
#include "tools/server/translation.h"
#include "tools/server/unsupported.h"

namespace lacuna::ollama {
namespace {

int64_t nanoseconds(double seconds) {
  return std::max<int64_t>(1, static_cast<int64_t>(seconds * 1e9));
}

void add_timings(const Call& call, Json& json) {
  json.set("total_duration", nanoseconds(call.seconds()));
  json.set("load_duration", nanoseconds(call.load_seconds()));
}

/// What a line of either route has. The two differ only in where its text goes.
struct LineStart {
  std::string model = {};  ///< As the request spelled it.
  bool is_chat;

  [[nodiscard]] Json with_text(const Answer& answer, Json::Array calls, bool is_done) const {
    Json line =
        Json::Object{{"model", model}, {"created_at", time_text(std::chrono::system_clock::now())}};
    Json message = Json::Object{{"role", "assistant"}};
    Json& place = is_chat ? message : line;
    place.set(is_chat ? "content" : "response", answer.text);
    if (!answer.thinking.empty()) place.set("thinking", answer.thinking);
    if (!calls.empty()) place.set("tool_calls", std::move(calls));
    if (is_chat) line.set("message", std::move(message));
    line.set("done", is_done);
    return line;
  }
};

class LinesReply final : public Reply {
 public:
  LinesReply(const Call& call, LineStart start, bool gives_context)
      : call_(call), start_(std::move(start)), gives_context_(gives_context) {
    if (gives_context) context_ = call.request().prompt;
  }

  void add(const Delta& delta) override {
    if (delta.end) result_ = *delta.end;
    if (gives_context_ && delta.token >= 0) context_.push_back(delta.token);
    // A call is sent whole, when something else follows it.
    const bool ends_call =
        delta.end || (!delta.text.empty() && delta.kind != LACUNA_PIECE_ARGUMENTS);
    if (ends_call) close_call();
    unsent_.add(delta.kind, delta.text);
    if (delta.logprobs) add_logprobs(*delta.logprobs);
    const bool has_news = !unsent_.text.empty() || !unsent_.thinking.empty() || !calls_.empty();
    if (has_news && call_.request().is_streamed) emit(take_line(false) + '\n');
  }

  std::string take_whole() override { return take_line(true); }
  [[nodiscard]] StreamKind stream_kind() const override { return {kLinesType, " "}; }
  void finish_stream() override { emit(take_line(true) + '\n'); }
  void fail_stream(const ApiError& error) override { emit(describe_error(error) + '\n'); }

 private:
  void close_call() {
    for (const auto& [name, text] : std::exchange(unsent_.tool_calls, {})) {
      std::optional<Json> arguments = parse_arguments(text);
      if (!arguments) continue;
      const Json function = Json::Object{
          {"index", call_count_++}, {"name", name}, {"arguments", std::move(*arguments)}};
      calls_.emplace_back(Json::Object{{"id", new_id()}, {"function", function}});
    }
  }

  void add_logprobs(const TokenLogprobs& logprobs) {
    Json::Object entry = describe_logprobs(logprobs, call_.served().model);
    if (logprobs.top.empty()) entry.pop_back();
    logprobs_ += concat(logprobs_.empty() ? "" : ",", Json(std::move(entry)).dump());
  }

  std::string take_line(bool is_done) {
    Json line = start_.with_text(unsent_, std::exchange(calls_, {}), is_done);
    unsent_.text.clear();
    unsent_.thinking.clear();
    if (is_done) add_result(line);
    if (logprobs_.empty()) return line.dump();
    return concat(continued(line, "logprobs"), '[', std::exchange(logprobs_, {}), "]}");
  }

  void add_result(Json& line) const {
    line.set("done_reason", result_.finish == LACUNA_FINISH_STOP ? "stop" : "length");
    if (gives_context_) line.set("context", Json::array_of(context_));
    add_timings(call_, line);
    line.set("prompt_eval_count", result_.prompt_tokens);
    line.set("prompt_eval_duration", nanoseconds(result_.prompt_seconds));
    line.set("eval_count", result_.generated_tokens);
    line.set("eval_duration", nanoseconds(result_.generation_seconds));
  }

  const Call& call_;
  LineStart start_;
  bool gives_context_;
  std::vector<lacuna_token> context_;
  Answer unsent_;
  Json::Array calls_;
  size_t call_count_ = 0;
  std::string logprobs_;
  lacuna_result result_ = LACUNA_RESULT_INIT;
};

class VectorsReply final : public EmbeddingsReply {
 public:
  /// Without a model's name, it is the older route's reply, which has one vector.
  VectorsReply(const Call& call, std::optional<std::string> model)
      : EmbeddingsReply(call.embeddings_request()), call_(call), model_(std::move(model)) {}

  std::string take_whole() override {
    std::string text = R"({"embedding":)";
    if (model_) {
      Json head = Json::Object{{"model", *model_}};
      add_timings(call_, head);
      head.set("prompt_eval_count", request().token_count());
      text = continued(head, "embeddings") + '[';
    }
    append_all(text);
    text += model_ ? "]}" : "}";
    return text;
  }

 private:
  const Call& call_;
  std::optional<std::string> model_;
};

/// With the body's `options` among its defaults.
ServedModel use_model(Call& call, const Json& body) {
  const JsonField options = JsonField(body)["options"];
  const JsonField context = options["num_ctx"];
  const double tokens = context.present() ? std::clamp<double>(context.number(), 0, INT32_MAX) : 0;
  GenerateOptions trial;
  read_ollama_options(options, trial);  // A bad request loads nothing.
  if (options.present()) refuse_unsupported_fields(options);
  for (const char* key : {"grammar", "json_schema", "logit_bias"}) refuse_field(options, key);
  ServedModel served = call.use_model(
      body, {static_cast<size_t>(tokens), read_keep_alive(JsonField(body)["keep_alive"])});
  read_ollama_options(options, served.defaults);
  return served;
}

/// A request without a prompt loads its model, or unloads it.
Json load_or_unload(Call& call, const Json& body, const LineStart& start) {
  const auto keep_alive = read_keep_alive(JsonField(body)["keep_alive"]);
  const bool unloads = keep_alive && keep_alive->count() == 0;
  if (unloads) {
    call.services().registry.unload(start.model.empty() ? call.find_offer("")
                                                        : call.catalog().require(start.model));
  } else {
    use_model(call, body);
  }
  Json line = start.with_text({}, {}, true);
  line.set("done_reason", unloads ? "unload" : "load");
  return line;
}

void check_thinking(const JsonField& think, const ServedModel& served) {
  if (!think.present() || (think.is<bool>() && !think.boolean(true))) return;
  constexpr std::string_view kLevels[] = {"low", "medium", "high", "max"};
  if (!think.is<bool>() && std::ranges::count(kLevels, think.string()) == 0) {
    think.reject("true, false, low, medium, high or max");
  }
  if ((served.model.abilities() & LACUNA_CAN_THINK) != 0) return;
  throw ApiError(400, concat(quote(served.name), " does not support thinking"), "think");
}

/// Those of the fields that both routes have, in OpenAI's terms.
Json translate_settings(const JsonField& json, const ServedModel& served) {
  const lacuna_model_info model = served.model.info();
  if (model.has_pooling != 0) {
    throw ApiError(400,
                   concat(quote(served.name),
                          " does not support chat or generate, since it is an embedding model"),
                   "model");
  }
  refuse_field(json, "template", "the model's own chat template is used, and `raw` leaves it out");
  refuse_field(json, "images", "Lacuna reads only text");
  refuse_field(json, "_debug_render_only");
  check_thinking(json["think"], served);
  Json translated = members_of(
      json, {"format", "think", "tools", "tool_choice", "logprobs", "cache_salt", "cache_prompt"});
  translated.set("stream", json["stream"].boolean(true));
  if (json["logprobs"].boolean(false) && json["top_logprobs"].present()) {
    translated.set("top_logprobs", json["top_logprobs"].value());
  }
  return translated;
}

Overflow read_overflow(const JsonField& json) {
  return json["truncate"].boolean(true) ? Overflow::loses_oldest_turns : Overflow::refused;
}

CompletionRequest read_turns(const JsonField& json, const ServedModel& served) {
  Json translated = translate_settings(json, served);
  Json::Array messages;
  for (const JsonField& given : json["messages"].items()) {
    Json& message = messages.emplace_back(given.object());
    message.set("role", lower_case(given["role"].string()));
    message.set("content", given["content"].string(""));
  }
  translated.set("messages", std::move(messages));
  continue_last_answer(translated);
  return read_chat(translated, served, read_overflow(json));
}

/// Its `context` is the tokens of an earlier prompt and answer.
void prepend_context(const JsonField& context, const ServedModel& served,
                     CompletionRequest& request) {
  std::vector<lacuna_token> tokens = read_tokens(context, served.model);
  const std::vector<lacuna_token> bos = served.model.tokenize("");
  const bool has_bos = !bos.empty() && request.prompt.front() == bos.front();
  tokens.insert(tokens.end(), request.prompt.begin() + (has_bos ? 1 : 0), request.prompt.end());
  request.prompt = std::move(tokens);
  expect_fitting_prompt(request, served.context, "context");
}

CompletionRequest read_generate_request(const JsonField& json, ServedModel served) {
  Json translated = translate_settings(json, served);
  const bool is_raw = json["raw"].boolean(false);
  const bool has_context = !asks_for_nothing(json["context"]);
  const std::string system = json["system"].string("");
  if (is_raw && (has_context || !system.empty())) {
    throw ApiError(400, "raw mode does not support template, system, or context", "raw");
  }
  const std::string suffix = is_raw ? "" : json["suffix"].string("");
  const bool is_base_model = (served.model.abilities() & LACUNA_CAN_CHAT) == 0 && system.empty();
  CompletionRequest request{};
  if (is_raw || !suffix.empty() || is_base_model) {
    translated.set("prompt", json["prompt"].string(""));
    translated.set("suffix", suffix);
    request = read_completion(JsonField(translated), served);
  } else {
    if (!system.empty()) served.modelfile.system = system;
    if (has_context) served.modelfile.messages.clear();
    const Json question = Json::Object{{"role", "user"}, {"content", json["prompt"].string()}};
    translated.set("messages", Json::Array{question});
    request = read_chat(translated, served);
  }
  if (has_context) prepend_context(json["context"], served, request);
  return request;
}

/// `input` is the field with the texts. None if it has none.
std::optional<EmbeddingsRequest> read_texts(Call& call, const Json& body, const JsonField& input,
                                            bool truncates) {
  const JsonField json(body);
  const ServedModel served = use_model(call, body);
  if (asks_for_nothing(input)) return std::nullopt;
  for (const JsonField& text : input.one_or_more(SIZE_MAX)) std::ignore = text.string();
  Json translated = members_of(json, {"model", "cache_salt", "cache_prompt"});
  translated.set("input", input.value());
  translated.set("truncate", truncates);
  if (json["dimensions"].present()) {
    const size_t dimensions = json["dimensions"].count(0, INT32_MAX);
    const bool is_fewer = dimensions != 0 && dimensions < served.model.embedding_dimensions();
    if (is_fewer) translated.set("dimensions", dimensions);
  }
  return read_embeddings_request(JsonField(translated), served);
}

}  // namespace

void chat(Call& call) {
  LineStart start{.is_chat = true};
  Json status;
  call.read([&](Json& body) {
    const JsonField json(body);
    start.model = read_model_name(call, json);
    if (json["messages"].items().empty()) {
      status = load_or_unload(call, body, start);
    } else {
      call.submit(read_turns(json, use_model(call, body)));
    }
  });
  if (!status.is_null()) return call.send(status);
  call.answer(LinesReply(call, start, false));
}

void generate(Call& call) {
  LineStart start{.is_chat = false};
  Json status;
  bool is_raw = false;
  call.read([&](Json& body) {
    const JsonField json(body);
    start.model = read_model_name(call, json, 404);
    is_raw = json["raw"].boolean(false);
    if (json["prompt"].string("").empty() && json["suffix"].string("").empty()) {
      status = load_or_unload(call, body, start);
    } else {
      call.submit(read_generate_request(json, use_model(call, body)));
    }
  });
  if (!status.is_null()) return call.send(status);
  call.answer(LinesReply(call, start, !is_raw));
}

void embed(Call& call) {
  std::string model;
  bool has_texts = false;
  call.read([&](Json& body) {
    const JsonField json(body);
    model = read_model_name(call, json, 404);
    auto request = read_texts(call, body, json["input"], json["truncate"].boolean(true));
    has_texts = request.has_value();
    if (request) call.submit(std::move(*request));
  });
  if (has_texts) return call.answer(VectorsReply(call, model));
  call.send(Json::Object{{"model", model}, {"embeddings", Json::Array{}}});
}

void embed_one(Call& call) {
  bool has_text = false;
  call.read([&](Json& body) {
    read_model_name(call, JsonField(body));
    const JsonField prompt = JsonField(body)["prompt"];
    std::ignore = prompt.string("");
    auto request = read_texts(call, body, prompt, false);
    has_text = request.has_value();
    if (!request) return;
    request->is_unnormalized = true;  // Apps have indexes of such vectors.
    call.submit(std::move(*request));
  });
  if (has_text) return call.answer(VectorsReply(call, std::nullopt));
  call.send(Json::Object{{"embedding", Json::Array{}}});
}

}  // namespace lacuna::ollama
