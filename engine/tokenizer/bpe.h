#pragma once

#include <array>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/token.h"
#include "formats/base/json_field.h"

namespace lacuna {

/// The `model` of tokenizer.json: a vocabulary and its ranked merges.
///
/// Lacuna adds one member, for SentencePiece vocabularies: `ranks` may stand in for `merges`. Then
/// any two tokens merge if they spell a token that has a rank. Ranks can tie, which a list of
/// merges cannot express, and Llama 2's runs of spaces depend on that.
class Bpe {
 public:
  static constexpr size_t kMaxTokens = size_t{1} << 22;

  explicit Bpe(const JsonField& model);
  Bpe(const Bpe&) = delete;
  Bpe& operator=(const Bpe&) = delete;

  /// kNoToken if the vocabulary lacks it.
  [[nodiscard]] Token find(std::string_view spelling) const;
  /// By id. A gap in the ids is an empty string.
  [[nodiscard]] const std::vector<std::string>& spellings() const { return spellings_; }

  /// Appends the tokens of one word, in O(n log n).
  void encode(std::string_view word, std::vector<Token>& tokens) const;

 private:
  static constexpr uint32_t kNoRank = UINT32_MAX;

  struct Merge {
    uint32_t rank;
    Token result;
  };

  void read_vocabulary(const JsonField& vocabulary);
  void read_merges(const JsonField& merges);
  void read_ranks(const JsonField& ranks);
  [[nodiscard]] std::optional<Merge> find_merge(Token left, Token right) const;
  void append_characters(std::string_view word, std::vector<Token>& tokens) const;
  /// Returns how many tokens are left, at the front.
  size_t merge(std::span<Token> tokens) const;

  std::vector<std::string> spellings_;
  std::unordered_map<std::string_view, Token> ids_;
  std::unordered_map<uint64_t, Merge> merges_;
  std::vector<uint32_t> ranks_;  ///< By id. Empty if there are merges.
  std::array<Token, 256> byte_tokens_{};
  Token unknown_ = kNoToken;
  bool fuses_unknown_;
  bool ignores_merges_;
};

/// How a byte-fallback vocabulary spells a byte: "<0x0A>".
std::string byte_token_spelling(uint8_t byte);

}  // namespace lacuna
