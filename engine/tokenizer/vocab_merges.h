// A tokenizer that was saved as vocab.json and merges.txt. Its class decides all the rest.
#pragma once

#include "engine/tokenizer/assembly.h"

namespace lacuna {

bool has_vocab_and_merges(const std::filesystem::path& folder);

AssembledTokenizer read_vocab_and_merges(const std::filesystem::path& folder);

}  // namespace lacuna
