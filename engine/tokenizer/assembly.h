// Builds a tokenizer.json for a tokenizer that was saved in another form.
#pragma once

#include <span>

#include "engine/tokenizer/tokenizer_config.h"
#include "formats/sentencepiece/reader.h"

namespace lacuna {

struct AssembledTokenizer {
  Json tokenizer;  ///< As tokenizer.json would have it.
  TokenizerConfig config;
};

/// How a byte-level tokenizer cuts a text into words.
struct WordRules {
  /// Each cuts the words that the one before left. None stands for GPT-2's.
  std::span<const std::string_view> patterns = {};
  bool composes = false;  ///< The text is brought to Unicode's NFC first.
};

/// Where a SentencePiece tokenizer puts a space of its own.
enum class DummyPrefix {
  none,
  if_missing_at_start,  ///< Before the text, unless that starts with one.
  if_missing,           ///< After each added token too.
  always                ///< In the same places, even before another space.
};

/// Each sets the normalizer, the pre-tokenizer and the decoder.
void set_byte_level_steps(Json& tokenizer, const WordRules& rules, bool adds_space = false);
void set_sentencepiece_steps(Json& tokenizer, DummyPrefix prefix,
                             bool removes_extra_spaces = false);

/// A token that `named` lacks is not added.
void set_post_processor(Json& tokenizer, const NamedTokens& named, bool adds_bos, bool adds_eos);

/// The `vocab` of a model. A piece that is empty or no UTF-8 leaves a gap in the ids.
Json vocabulary_of(std::span<const Piece> pieces);

/// The members that let a `model` spell a character that it has no token for.
Json model_with_byte_fallback(std::span<const Piece> pieces);

/// A model that merges by the pieces' scores.
Json scored_model_of(std::span<const Piece> pieces);

/// Control pieces become special tokens, and user-defined ones plain added tokens.
Json::Array added_tokens_of(std::span<const Piece> pieces);

constexpr bool is_control(const Piece& piece) {
  return piece.type == PieceType::control || piece.type == PieceType::unknown;
}

}  // namespace lacuna
