#include "tools/server/logprobs.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "formats/base/bytes.h"
#include "formats/base/utf8.h"
#include "kernels/softmax.h"

namespace lacuna {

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
  delta.token = piece.token;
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

Json::Object describe_logprobs(const TokenLogprobs& logprobs, const Model& model) {
  const auto describe = [&model](Logprob logprob) {
    const std::string_view bytes = model.token_bytes(logprob.token);
    return Json::Object{{"token", repair_utf8(bytes)},
                        {"logprob", logprob.value},
                        {"bytes", Json::array_of(as_bytes(bytes))}};
  };
  Json::Array top;
  std::ranges::transform(logprobs.top, std::back_inserter(top), describe);
  Json::Object entry = describe(logprobs.picked);
  entry.emplace_back("top_logprobs", std::move(top));
  return entry;
}

}  // namespace lacuna
