// How well a model predicts a text, and how far it is from another.
#pragma once

#include <vector>

#include "engine/schedule/instance.h"

namespace lacuna {

struct Scores {
  size_t tokens = 0;
  double perplexity = 0;
  // With a reference:
  double reference_perplexity = 0;
  double mean_kl = 0;  ///< KL(reference || model), in nats.
  double top1_agreement = 0;
};

using Chunks = std::vector<std::vector<Token>>;

/// Cuts a text into at most `limit` whole chunks, as llama-perplexity does: if the tokenizer starts
/// a text with BOS, that replaces the first token of each.
Chunks cut_into_chunks(const Tokenizer& tokenizer, std::string_view text, size_t length,
                       size_t limit);

/// Scores the second half of each chunk. `reference` may be null.
Scores evaluate(Instance& model, Instance* reference, const Chunks& chunks,
                const Reporter& reporter);

}  // namespace lacuna
