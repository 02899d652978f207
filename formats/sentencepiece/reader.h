// SentencePiece's tokenizer.model: a protocol buffer with the pieces and the trainer's settings.
#pragma once

#include <vector>

#include "formats/base/bytes.h"

namespace lacuna {

constexpr size_t kMaxPieces = size_t{1} << 20;

/// GGUF numbers them the same.
enum class PieceType : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

/// An entry of a vocabulary. Its id is its place in the list.
struct Piece {
  std::string_view text;
  float score = 0;  ///< Of the merges that are possible, the one to the highest score comes first.
  PieceType type = PieceType::normal;
};

/// The texts point into the file.
struct SentencePieceModel {
  std::vector<Piece> pieces;
  std::string_view bos_piece = "<s>";
  std::string_view eos_piece = "</s>";
  std::string_view unk_piece = "<unk>";
  bool adds_dummy_prefix = true;
  bool removes_extra_spaces = true;
};

/// Refuses any model but BPE, and any normalizer but the identity.
SentencePieceModel read_sentencepiece(Bytes file);

}  // namespace lacuna
