// What a converter has lost of a tokenizer, as far as the architecture and the tokens tell.
#pragma once

#include "engine/tokenizer/gguf_tokenizer.h"

namespace lacuna {

/// It also restores the types of the pieces.
TokenizerAmendments amend_vocabulary(const JsonField& metadata, std::span<Piece> pieces);

}  // namespace lacuna
