// A tokenizer that was saved as vocab.json and merges.txt. Its class decides all the rest.
#pragma once

#include "engine/text/tokenizer_config.h"

namespace lacuna {

bool has_vocab_and_merges(const std::filesystem::path& folder);

struct AssembledTokenizer {
  Json tokenizer;  ///< As tokenizer.json would have it.
  TokenizerConfig config;
};

AssembledTokenizer read_vocab_and_merges(const std::filesystem::path& folder);

}  // namespace lacuna
