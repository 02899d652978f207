// The `tokenizer.ggml.*` keys of a GGUF file, as a tokenizer.json.
#pragma once

#include "engine/tokenizer/assembly.h"

namespace lacuna {

/// Refuses a kind of tokenizer or a pre-tokenizer that is not implemented.
Json assemble_gguf_tokenizer(const JsonField& metadata, std::span<const Piece> pieces,
                             const NamedTokens& named);

}  // namespace lacuna
