// The `tokenizer.ggml.*` keys of a GGUF file, as a tokenizer.json.
#pragma once

#include "engine/tokenizer/assembly.h"

namespace lacuna {

/// What is known of a tokenizer beyond its keys. It outranks them.
struct TokenizerAmendments {
  std::string_view pre = {};
  std::optional<bool> adds_bos = std::nullopt;
  std::optional<bool> adds_space = std::nullopt;
  bool merges_pieces = false;  ///< It has the pieces of SentencePiece, and a list of merges.
};

/// Refuses a kind of tokenizer or a pre-tokenizer that is not implemented.
Json assemble_gguf_tokenizer(const JsonField& metadata, std::span<const Piece> pieces,
                             const NamedTokens& named, const TokenizerAmendments& amendments);

}  // namespace lacuna
