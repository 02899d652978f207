// A tokenizer that was saved as SentencePiece's tokenizer.model.
#pragma once

#include "engine/tokenizer/assembly.h"

namespace lacuna {

/// The configs in `folder`, if it has any, decide on BOS, EOS and the dummy prefix.
AssembledTokenizer read_tokenizer_model(const SentencePieceModel& model,
                                        const std::filesystem::path& folder);

}  // namespace lacuna
