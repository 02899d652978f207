// OpenAI's chat completions, completions, embeddings and models.
#include <algorithm>
#include <ctime>

#include "formats/base/utf8.h"
#include "tools/server/fields.h"
#include "tools/server/logprobs.h"
#include "tools/server/routes.h"

namespace lacuna::openai {
namespace {

class ChoicesReply final : public Reply {
 public:
  ChoicesReply(const CompletionRequest& request, const ServedModel& served)
      : request_(request),
        model_(served.model),
        model_name_(served.name),
        choices_(request.choices) {}

  void add(const Delta& delta) override;
  std::string take_whole() override;
  void finish_stream() override;
  void fail_stream(const ApiError& error) override { emit_event(error.body()); }

 private:
  struct Step : TokenLogprobs {
    size_t text_offset;
  };
  struct Choice {
    bool is_first = true;
    size_t characters = 0;
    Answer unsent;          ///< Its first call has no name if it goes on from the last chunk.
    size_t call_count = 0;  ///< With those that were sent.
    std::vector<Step> steps;
    std::optional<lacuna_result> end;
    std::optional<PromptProgress> progress;
  };

  /// What was added to a choice since its last chunk, if anything was.
  void emit_chunk(size_t index);
  // These add to a text, since a Json value would take ten times the room of a log-probability.
  void take_choice(size_t index, std::string& text);
  void add_chat_logprobs(const std::vector<Step>& steps, std::string& text) const;
  void add_completion_logprobs(const std::vector<Step>& steps, std::string& text) const;

  [[nodiscard]] Json message_of(const Choice& choice) const;
  /// Up to the list of choices, which it opens.
  [[nodiscard]] std::string envelope() const;
  [[nodiscard]] Json usage() const;

  const CompletionRequest& request_;
  const Model& model_;
  std::string model_name_;
  std::string id_ = new_id(request_.is_chat ? "chatcmpl-" : "cmpl-");
  int64_t created_ = std::time(nullptr);
  std::vector<Choice> choices_;
};

void ChoicesReply::add(const Delta& delta) {
  Choice& choice = choices_[delta.choice];
  if (delta.kind == LACUNA_PIECE_CALL) ++choice.call_count;
  if (delta.kind == LACUNA_PIECE_ARGUMENTS && choice.unsent.tool_calls.empty()) {
    choice.unsent.tool_calls.emplace_back();
  }
  choice.unsent.add(delta.kind, delta.text);
  choice.end = delta.end;
  choice.progress = delta.progress;
  if (delta.logprobs) {
    choice.steps.push_back({*delta.logprobs, choice.characters});
    // By the token's own bytes, since the text may be held back.
    for (const char byte : model_.token_bytes(delta.logprobs->picked.token)) {
      choice.characters += is_continuation_byte(byte) ? 0U : 1U;
    }
  }
  if (request_.is_streamed) emit_chunk(delta.choice);
}

void ChoicesReply::emit_chunk(size_t index) {
  const Choice& choice = choices_[index];
  const Answer& unsent = choice.unsent;
  const bool has_text = !unsent.text.empty() || !unsent.thinking.empty();
  if (!has_text && unsent.tool_calls.empty() && choice.steps.empty() && !choice.end &&
      !choice.progress) {
    return;
  }
  std::string text = envelope();
  take_choice(index, text);
  if (!choice.progress) return emit_event(text + "]}");
  const Json progress =
      Json::Object{{"total", choice.progress->total}, {"processed", choice.progress->processed}};
  emit_event(concat(text, R"(],"prompt_progress":)", progress.dump(), '}'));
}

void ChoicesReply::finish_stream() {
  if (request_.streams_usage) emit_event(concat(envelope(), R"(],"usage":)", usage().dump(), '}'));
  emit_event("[DONE]");
}

std::string ChoicesReply::take_whole() {
  std::string text = envelope();
  size_t steps = 0;
  for (const Choice& choice : choices_) steps += choice.steps.size();
  text.reserve(steps * (request_.top_logprobs.value_or(0) + 1) * kLogprobTextBytes);
  for (size_t index = 0; index < choices_.size(); ++index) {
    if (index != 0) text += ',';
    take_choice(index, text);
  }
  text += concat(R"(],"usage":)", usage().dump(), '}');
  return text;
}

void ChoicesReply::take_choice(size_t index, std::string& text) {
  Choice& choice = choices_[index];
  const bool is_chat = request_.is_chat;
  Json json = Json::Object{{"index", index}};
  if (is_chat) {
    json.set(request_.is_streamed ? "delta" : "message", message_of(choice));
  } else {
    json.set("text", choice.unsent.text);
  }
  json.set("finish_reason", !choice.end                                ? Json()
                            : choice.end->finish != LACUNA_FINISH_STOP ? "length"
                            : choice.call_count != 0                   ? "tool_calls"
                                                                       : "stop");
  text += continued(json, "logprobs");
  if (!request_.top_logprobs) {
    text += "null";
  } else {
    is_chat ? add_chat_logprobs(choice.steps, text) : add_completion_logprobs(choice.steps, text);
  }
  text += '}';
  choice.is_first = false;
  choice.unsent = {};
  choice.steps.clear();
}

Json ChoicesReply::message_of(const Choice& choice) const {
  const Answer& unsent = choice.unsent;
  Json message = Json::Object{};
  if (choice.is_first) message.set("role", "assistant");
  if (choice.is_first || !unsent.text.empty()) {
    message.set("content", unsent.text.empty() && choice.call_count != 0 ? Json() : unsent.text);
  }
  if (!unsent.thinking.empty()) message.set("reasoning_content", unsent.thinking);
  Json::Array calls;
  size_t index = choice.call_count - unsent.tool_calls.size();
  for (const auto& [name, arguments] : unsent.tool_calls) {
    Json& call = calls.emplace_back(Json::Object{});
    Json function = Json::Object{};
    if (request_.is_streamed) call.set("index", index++);
    if (!name.empty()) {
      call.set("id", new_id());
      call.set("type", "function");
      function.set("name", name);
    }
    function.set("arguments", arguments);
    call.set("function", std::move(function));
  }
  if (!calls.empty()) message.set("tool_calls", std::move(calls));
  return message;
}

/// The prompt counts once, however many choices there are.
Json ChoicesReply::usage() const {
  const lacuna_result first = choices_[0].end.value_or(lacuna_result{});
  size_t generated = 0;
  size_t thought = 0;
  for (const Choice& choice : choices_) {
    const lacuna_result end = choice.end.value_or(lacuna_result{});
    generated += end.generated_tokens;
    thought += end.thinking_tokens;
  }
  return Json::Object{
      {"prompt_tokens", first.prompt_tokens},
      {"completion_tokens", generated},
      {"total_tokens", first.prompt_tokens + generated},
      {"prompt_tokens_details", Json::Object{{"cached_tokens", first.cached_tokens}}},
      {"completion_tokens_details", Json::Object{{"reasoning_tokens", thought}}}};
}

std::string ChoicesReply::envelope() const {
  const char* object = !request_.is_chat      ? "text_completion"
                       : request_.is_streamed ? "chat.completion.chunk"
                                              : "chat.completion";
  const Json head =
      Json::Object{{"id", id_}, {"object", object}, {"created", created_}, {"model", model_name_}};
  return continued(head, "choices") + '[';
}

void ChoicesReply::add_chat_logprobs(const std::vector<Step>& steps, std::string& text) const {
  text += R"({"content":[)";
  for (const Step& step : steps) {
    text += concat(&step == steps.data() ? "" : ",", Json(describe_logprobs(step, model_)).dump());
  }
  text += "]}";
}

void ChoicesReply::add_completion_logprobs(const std::vector<Step>& steps,
                                           std::string& text) const {
  Json::Array tokens;
  Json::Array values;
  Json::Array offsets;
  for (const Step& step : steps) {
    tokens.emplace_back(repair_utf8(model_.token_bytes(step.picked.token)));
    values.emplace_back(step.picked.value);
    offsets.emplace_back(step.text_offset);
  }
  text += continued(Json::Object{{"tokens", std::move(tokens)},
                                 {"token_logprobs", std::move(values)},
                                 {"text_offset", std::move(offsets)}},
                    "top_logprobs") +
          '[';
  for (const Step& step : steps) {
    Json top = Json::Object{};
    const auto list = [&](const Logprob& logprob) {
      const std::string token = repair_utf8(model_.token_bytes(logprob.token));
      if (top.find(token) == nullptr) top.set(token, logprob.value);
    };
    std::ranges::for_each(step.top, list);
    list(step.picked);
    text += concat(&step == steps.data() ? "" : ",", top.dump());
  }
  text += "]}";
}

class VectorsReply final : public EmbeddingsReply {
 public:
  VectorsReply(const EmbeddingsRequest& request, const ServedModel& served)
      : EmbeddingsReply(request), model_name_(served.name) {}

  std::string take_whole() override {
    std::string text = R"({"object":"list","data":[)";
    const auto opening = [](size_t index) {
      return concat(R"({"object":"embedding","index":)", index, R"(,"embedding":)");
    };
    append_all(text, opening, "}");
    const size_t tokens = request().token_count();
    text += concat(R"(],"model":)", Json(model_name_).dump(), R"(,"usage":{"prompt_tokens":)",
                   tokens, R"(,"total_tokens":)", tokens, "}}");
    return text;
  }

 private:
  std::string model_name_;
};

Json describe_model(const Call& call, const Offer& offer) {
  if (!call.http().header("Anthropic-Version").empty()) return anthropic::describe_model(offer);
  return Json::Object{{"id", offer.name},
                      {"object", "model"},
                      {"created", std::chrono::system_clock::to_time_t(offer.modified())},
                      {"owned_by", "lacuna"}};
}

}  // namespace

std::string describe_error(const ApiError& error) { return error.body(); }

void chat(Call& call) {
  call.read([&](Json& body) { call.submit(read_chat(body, call.use_model(body))); });
  call.answer(ChoicesReply(call.request(), call.served()));
}

void complete(Call& call) {
  call.read([&](Json& body) {
    ServedModel served = call.use_model(body);
    constexpr int32_t kUsualTokens = 16;
    if (served.defaults.max_tokens == -1) served.defaults.max_tokens = kUsualTokens;
    call.submit(read_completion(JsonField(body), served));
  });
  call.answer(ChoicesReply(call.request(), call.served()));
}

void embed(Call& call) {
  call.read([&](Json& body) {
    call.submit(read_embeddings_request(JsonField(body), call.use_model(body)));
  });
  call.answer(VectorsReply(call.embeddings_request(), call.served()));
}

void list_models(Call& call) {
  Json::Array models;
  for (const Offer& offer : call.catalog().list()) models.push_back(describe_model(call, offer));
  call.send(Json::Object{{"object", "list"}, {"data", std::move(models)}});
}

void show_model(Call& call) {
  call.send(describe_model(call, call.find_offer(call.path_argument())));
}

}  // namespace lacuna::openai
