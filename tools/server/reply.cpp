#include "tools/server/reply.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numeric>
#include <random>
#include <span>
#include <utility>

#include "formats/base/bytes.h"
#include "formats/base/error.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

Json usage_of(const lacuna_result& end) {
  return Json::Object{
      {"prompt_tokens", end.prompt_tokens},
      {"completion_tokens", end.generated_tokens},
      {"total_tokens", end.prompt_tokens + end.generated_tokens},
      {"prompt_tokens_details", Json::Object{{"cached_tokens", end.cached_tokens}}}};
}

}  // namespace

Reply::Reply(const CompletionRequest& request, const Model& model, std::string model_name)
    : request_(request),
      model_(model),
      model_name_(std::move(model_name)),
      created_(std::time(nullptr)) {
  std::random_device random;
  id_ = concat(request.endpoint == Endpoint::chat ? "chatcmpl-" : "cmpl-", random(), random());
}

void Reply::add(const lacuna_piece& piece) {
  text_.append(piece.text, piece.text_size);
  if (!request_.top_logprobs || piece.logits == nullptr) return;
  // By the token's own bytes, since the text may be held back.
  const size_t offset = characters_;
  for (const char byte : model_.token_bytes(piece.token))
    characters_ += is_continuation_byte(byte) ? 0U : 1U;

  const std::span logits(piece.logits, model_.info().vocabulary);
  const float top = *std::ranges::max_element(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - top);
  const auto logprob = [&](lacuna_token token) {
    return Logprob{token, logits[token] - top - std::log(sum)};
  };
  std::vector<lacuna_token> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const auto count = static_cast<ptrdiff_t>(std::min(*request_.top_logprobs, order.size()));
  std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](auto a, auto b) {
    return std::pair(logits[a], b) > std::pair(logits[b], a);
  });
  Step& step = logprobs_.emplace_back(Step{logprob(piece.token), {}, offset});
  std::transform(order.begin(), order.begin() + count, std::back_inserter(step.top), logprob);
}

Json Reply::take(const lacuna_result* end) {
  const bool is_chat = request_.endpoint == Endpoint::chat;
  Json choice = Json::Object{{"index", 0}};
  if (is_chat) {
    Json message = Json::Object{};
    if (is_first_) message.set("role", "assistant");
    if (is_first_ || !text_.empty()) message.set("content", text_);
    choice.set(request_.is_streamed ? "delta" : "message", std::move(message));
  } else {
    choice.set("text", text_);
  }
  choice.set("logprobs", !request_.top_logprobs ? Json()
                         : is_chat              ? chat_logprobs()
                                                : completion_logprobs());
  choice.set("finish_reason",
             end == nullptr ? Json() : Json(end->finish == LACUNA_FINISH_STOP ? "stop" : "length"));
  is_first_ = false;
  text_.clear();
  logprobs_.clear();
  Json json = envelope({choice});
  if (end != nullptr && !request_.is_streamed) json.set("usage", usage_of(*end));
  return json;
}

Json Reply::usage_chunk(const lacuna_result& end) const {
  Json json = envelope({});
  json.set("usage", usage_of(end));
  return json;
}

Json Reply::envelope(Json::Array choices) const {
  const char* object = request_.endpoint != Endpoint::chat ? "text_completion"
                       : request_.is_streamed              ? "chat.completion.chunk"
                                                           : "chat.completion";
  return Json::Object{{"id", id_},
                      {"object", object},
                      {"created", created_},
                      {"model", model_name_},
                      {"choices", std::move(choices)}};
}

Json Reply::chat_logprobs() const {
  const auto describe = [this](Logprob logprob) {
    const std::string_view bytes = model_.token_bytes(logprob.token);
    return Json(Json::Object{{"token", repair_utf8(bytes)},
                             {"logprob", logprob.value},
                             {"bytes", Json::array_of(as_bytes(bytes))}});
  };
  Json::Array content;
  for (const Step& step : logprobs_) {
    Json::Array top;
    std::ranges::transform(step.top, std::back_inserter(top), describe);
    content.push_back(describe(step.picked));
    content.back().set("top_logprobs", std::move(top));
  }
  return Json::Object{{"content", std::move(content)}};
}

Json Reply::completion_logprobs() const {
  Json::Array tokens;
  Json::Array values;
  Json::Array tops;
  Json::Array offsets;
  for (const Step& step : logprobs_) {
    tokens.emplace_back(repair_utf8(model_.token_bytes(step.picked.token)));
    values.emplace_back(step.picked.value);
    offsets.emplace_back(step.text_offset);
    Json& top = tops.emplace_back(Json::Object{});
    for (const Logprob& logprob : step.top) {
      const std::string text = repair_utf8(model_.token_bytes(logprob.token));
      if (top.find(text) == nullptr) top.set(text, logprob.value);
    }
  }
  return Json::Object{{"tokens", std::move(tokens)},
                      {"token_logprobs", std::move(values)},
                      {"top_logprobs", std::move(tops)},
                      {"text_offset", std::move(offsets)}};
}

}  // namespace lacuna
