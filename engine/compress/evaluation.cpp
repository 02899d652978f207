#include "engine/compress/evaluation.h"

#include <algorithm>
#include <cmath>

#include "formats/base/error.h"
#include "kernels/softmax.h"

namespace lacuna {
namespace {

struct Sums {
  size_t tokens = 0;
  double surprise = 0;
  double reference_surprise = 0;
  double divergence = 0;
  size_t agreements = 0;

  void add(std::span<const float> logits, std::span<const float> reference_logits, size_t next) {
    const Distribution found(logits);
    ++tokens;
    surprise -= found.log_probability(next);
    if (reference_logits.empty()) return;
    const Distribution wanted(reference_logits);
    reference_surprise -= wanted.log_probability(next);
    divergence += wanted.divergence_of(found);
    agreements += wanted.top() == found.top() ? 1U : 0U;
  }
};

}  // namespace

Chunks cut_into_chunks(const Tokenizer& tokenizer, std::string_view text, size_t length,
                       size_t limit) {
  const std::vector<Token> tokens = tokenizer.encode(text, {});
  const std::vector<Token> start = tokenizer.encode("", {});
  Chunks chunks;
  for (size_t first = 0; first + length <= tokens.size() && chunks.size() < limit;
       first += length) {
    chunks.emplace_back(&tokens[first], &tokens[first] + length);
    if (!start.empty() && start[0] == tokens[0]) chunks.back()[0] = start[0];
  }
  if (chunks.empty()) {
    fail(ErrorKind::invalid_argument, "the text is too short: it has ", tokens.size(),
         " tokens, and one chunk needs ", length, "; give more text, or lower `context`");
  }
  return chunks;
}

Scores evaluate(Instance& model, Instance* reference, const Chunks& chunks,
                const Reporter& reporter) {
  constexpr size_t kRows = 64;
  const size_t width = model.model().spec().vocabulary;
  if (reference != nullptr && reference->model().spec().vocabulary != width) {
    fail(ErrorKind::invalid_argument, "the model's vocabulary has ", width,
         " tokens, but the reference's has ", reference->model().spec().vocabulary);
  }
  const size_t reference_width = reference != nullptr ? width : 0;
  std::vector<float> logits(kRows * width);
  std::vector<float> reference_logits(kRows * reference_width);
  Sums sums;
  const auto progress = reporter.start("Evaluating", static_cast<double>(chunks.size()));
  for (const Tokens chunk : chunks) {
    model.sequence().check(chunk, 0);
    for (Instance* instance : {&model, reference}) {
      if (instance == nullptr) continue;
      instance->sequence().rewind(0);
      instance->feed(chunk.first(chunk.size() / 2));
    }
    for (size_t first = chunk.size() / 2; first + 1 < chunk.size(); first += kRows) {
      const Tokens part = chunk.subspan(first, std::min(kRows, chunk.size() - 1 - first));
      model.feed(part, part.size(), logits.data());
      if (reference != nullptr) reference->feed(part, part.size(), reference_logits.data());
      for (size_t row = 0; row < part.size(); ++row) {
        sums.add(std::span(logits).subspan(row * width, width),
                 std::span(reference_logits).subspan(row * reference_width, reference_width),
                 static_cast<size_t>(chunk[first + row + 1]));
      }
    }
    progress->advance(1);
  }
  if (sums.tokens == 0) fail(ErrorKind::invalid_argument, "a chunk needs at least 3 tokens");
  const auto count = static_cast<double>(sums.tokens);
  return {.tokens = sums.tokens,
          .perplexity = std::exp(sums.surprise / count),
          .reference_perplexity = std::exp(sums.reference_surprise / count),
          .mean_kl = std::max(sums.divergence / count, 0.0),
          .top1_agreement = static_cast<double>(sums.agreements) / count};
}

}  // namespace lacuna
