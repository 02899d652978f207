#include "engine/load/gguf_vocabulary.h"

#include <algorithm>

#include "engine/families/family.h"
#include "formats/base/ascii.h"

namespace lacuna {
namespace {

bool has_piece(std::span<const Piece> pieces, std::string_view text) {
  return std::ranges::find(pieces, text, &Piece::text) != pieces.end();
}

const KnownVocabulary* find_vocabulary(const JsonField& metadata, std::span<const Piece> pieces) {
  const auto* architecture = find_gguf_architecture(metadata["general.architecture"].string(""));
  if (architecture == nullptr) return nullptr;
  for (const KnownVocabulary& known : architecture->vocabularies) {
    if (known.marker.empty() || has_piece(pieces, known.marker)) return &known;
  }
  return nullptr;
}

/// Ollama calls SentencePiece's user-defined pieces normal. They have a score of 0, which of the
/// others only the first can have. Gemma's are tags and runs of spaces.
bool was_user_defined(const Piece& piece) {
  if (piece.type != PieceType::normal || piece.score != 0 || piece.text.size() < 2) return false;
  const bool is_tag = piece.text.size() > 2 && (piece.text[0] == '<' || piece.text[0] == '[');
  return is_tag || trimmed(piece.text).empty();
}

void restore_types(std::span<Piece> pieces, bool has_scores) {
  for (Piece& piece : pieces) {
    if (has_scores && was_user_defined(piece)) piece.type = PieceType::user_defined;
    // These fill the list up to the size of the embedding, and no text may spell them.
    if (piece.type == PieceType::user_defined && piece.score == -1 &&
        piece.text.starts_with("[PAD")) {
      piece = {.text = {}, .type = PieceType::unused};
    }
  }
}

}  // namespace

TokenizerAmendments amend_vocabulary(const JsonField& metadata, std::span<Piece> pieces) {
  TokenizerAmendments amendments;
  const KnownVocabulary* known = find_vocabulary(metadata, pieces);
  const std::string pre = metadata["tokenizer.ggml.pre"].string("");
  if (known != nullptr && (pre.empty() || pre == "default")) amendments.pre = known->pre;
  if (!is_made_by_ollama(metadata)) return amendments;
  // To Ollama, every tokenizer.json is one on bytes.
  const std::string kind = metadata["tokenizer.ggml.model"].string();
  amendments.merges_pieces =
      kind == "gpt2" && has_piece(pieces, "<0x00>") && has_piece(pieces, "▁");
  restore_types(pieces, kind == "llama" && pre != "gemma4");
  // It writes `false` where only the post-processor adds the BOS.
  if (amendments.merges_pieces) amendments.adds_bos = true;
  if (known == nullptr) return amendments;
  amendments.adds_bos = known->adds_bos || metadata["tokenizer.ggml.add_bos_token"].boolean(false);
  if (!known->adds_space) amendments.adds_space = false;
  return amendments;
}

}  // namespace lacuna
