#include "tools/server/reply.h"

#include <algorithm>
#include <ctime>
#include <numeric>
#include <random>
#include <span>
#include <utility>

#include "formats/base/bytes.h"
#include "formats/base/error.h"
#include "formats/base/utf8.h"
#include "kernels/softmax.h"

namespace lacuna {
namespace {

constexpr size_t kLogprobTextBytes = 96;

/// An object's text, up to the value of one more member.
std::string continued(const Json& object, std::string_view key) {
  std::string text = object.dump();
  text.pop_back();
  return concat(text, ",\"", key, "\":");
}

/// Nine letters and digits, which is what Mistral's templates take back.
std::string new_call_id() {
  constexpr std::string_view kLetters =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  std::random_device random;
  std::string id(9, ' ');
  for (char& letter : id) letter = kLetters[random() % kLetters.size()];
  return id;
}

}  // namespace

size_t logprob_bytes(size_t top_logprobs) {
  return (top_logprobs + 1) * (kLogprobTextBytes + 2 * sizeof(Logprob));
}

size_t delta_bytes(const Delta& delta) {
  return sizeof(Delta) + 4 * delta.text.size() +
         (delta.logprobs ? logprob_bytes(delta.logprobs->top.size()) : 0);
}

Delta describe_piece(const CompletionRequest& request, const Model& model, size_t choice,
                     const lacuna_piece& piece) {
  Delta delta{choice, {piece.text, piece.text_size}, piece.kind};
  if (!request.top_logprobs || piece.logits == nullptr) return delta;
  const std::span logits(piece.logits, model.info().vocabulary);
  const Distribution distribution(logits);
  const auto logprob = [&](lacuna_token token) {
    return Logprob{token, distribution.log_probability(token)};
  };
  std::vector<lacuna_token> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const auto count = static_cast<ptrdiff_t>(std::min(*request.top_logprobs, order.size()));
  std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](auto a, auto b) {
    return std::pair(logits[a], b) > std::pair(logits[b], a);
  });
  TokenLogprobs& logprobs = delta.logprobs.emplace(TokenLogprobs{logprob(piece.token), {}});
  std::transform(order.begin(), order.begin() + count, std::back_inserter(logprobs.top), logprob);
  return delta;
}

Reply::Reply(const CompletionRequest& request, const Model& model, std::string model_name)
    : request_(request),
      model_(model),
      model_name_(std::move(model_name)),
      created_(std::time(nullptr)),
      choices_(request.choices) {
  std::random_device random;
  id_ = concat(request.endpoint == Endpoint::chat ? "chatcmpl-" : "cmpl-", random(), random());
}

void Reply::add(const Delta& delta) {
  Choice& choice = choices_[delta.choice];
  if (delta.kind == LACUNA_PIECE_CALL) ++choice.call_count;
  if (delta.kind == LACUNA_PIECE_ARGUMENTS && choice.unsent.tool_calls.empty()) {
    choice.unsent.tool_calls.emplace_back();
  }
  choice.unsent.add(delta.kind, delta.text);
  choice.end = delta.end;
  choice.progress = delta.progress;
  if (!delta.logprobs) return;
  choice.steps.push_back({*delta.logprobs, choice.characters});
  // By the token's own bytes, since the text may be held back.
  for (const char byte : model_.token_bytes(delta.logprobs->picked.token)) {
    choice.characters += is_continuation_byte(byte) ? 0U : 1U;
  }
}

bool Reply::is_complete() const {
  return std::ranges::all_of(choices_, [](const Choice& choice) { return choice.end.has_value(); });
}

std::optional<std::string> Reply::take_chunk(size_t index) {
  const Choice& choice = choices_[index];
  const Answer& unsent = choice.unsent;
  const bool has_text = !unsent.text.empty() || !unsent.thinking.empty();
  if (!has_text && unsent.tool_calls.empty() && choice.steps.empty() && !choice.end &&
      !choice.progress) {
    return std::nullopt;
  }
  std::string text = envelope();
  take_choice(index, text);
  if (!choice.progress) return text + "]}";
  const Json progress =
      Json::Object{{"total", choice.progress->total}, {"processed", choice.progress->processed}};
  return concat(text, R"(],"prompt_progress":)", progress.dump(), '}');
}

std::string Reply::usage_chunk() const {
  return concat(envelope(), R"(],"usage":)", usage().dump(), '}');
}

std::string Reply::take_whole() {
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

void Reply::take_choice(size_t index, std::string& text) {
  Choice& choice = choices_[index];
  const bool is_chat = request_.endpoint == Endpoint::chat;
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

Json Reply::message_of(const Choice& choice) const {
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
      call.set("id", new_call_id());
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
Json Reply::usage() const {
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

std::string Reply::envelope() const {
  const char* object = request_.endpoint != Endpoint::chat ? "text_completion"
                       : request_.is_streamed              ? "chat.completion.chunk"
                                                           : "chat.completion";
  const Json head =
      Json::Object{{"id", id_}, {"object", object}, {"created", created_}, {"model", model_name_}};
  return continued(head, "choices") + '[';
}

void Reply::add_chat_logprobs(const std::vector<Step>& steps, std::string& text) const {
  const auto describe = [this](Logprob logprob) {
    const std::string_view bytes = model_.token_bytes(logprob.token);
    return Json(Json::Object{{"token", repair_utf8(bytes)},
                             {"logprob", logprob.value},
                             {"bytes", Json::array_of(as_bytes(bytes))}});
  };
  text += R"({"content":[)";
  for (const Step& step : steps) {
    Json::Array top;
    std::ranges::transform(step.top, std::back_inserter(top), describe);
    Json entry = describe(step.picked);
    entry.set("top_logprobs", std::move(top));
    text += concat(&step == steps.data() ? "" : ",", entry.dump());
  }
  text += "]}";
}

void Reply::add_completion_logprobs(const std::vector<Step>& steps, std::string& text) const {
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

}  // namespace lacuna
