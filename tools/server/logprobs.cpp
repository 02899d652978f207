#include "tools/server/logprobs.h"

#include <algorithm>
#include <span>

#include "formats/base/bytes.h"
#include "formats/base/utf8.h"
#include "kernels/best_logits.h"
#include "kernels/softmax.h"
#include "kernels/tiers.h"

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
  const Kernels& kernels = *choose_tier().kernels;
  BestLogits finder(kernels);
  const auto& best = finder.find(logits, std::max<size_t>(*request.top_logprobs, 1));
  const Distribution distribution(logits, best[0].token, kernels);
  const auto logprob = [&](lacuna_token token) {
    return Logprob{token, distribution.log_probability(token)};
  };
  TokenLogprobs& logprobs = delta.logprobs.emplace(TokenLogprobs{logprob(piece.token), {}});
  for (size_t rank = 0; rank < std::min(*request.top_logprobs, best.size()); ++rank) {
    logprobs.top.push_back(logprob(best[rank].token));
  }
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
