#pragma once

#include <array>

#include "engine/token_set.h"
#include "engine/tokenizer/tokenizer.h"

namespace lacuna {

/// A vocabulary, arranged so that a grammar can try all its tokens at once. Most tokens are
/// *plain*: whole characters that end no string. Inside a string, these need no trying.
struct TokenIndex {
  static constexpr uint8_t kMaxPlainLength = 20;
  /// The ASCII that is not plain, beside the control characters.
  static constexpr std::string_view kNotPlain = "\"'<\\";

  /// One of a trie of the tokens' bytes. Its descendants follow it directly.
  struct Node {
    uint32_t size;  ///< With its descendants.
    Token token;    ///< Or kNoToken.
    uint8_t byte;
    uint8_t depth;         ///< From 0.
    uint8_t plain_length;  ///< Of its longest token; over kMaxPlainLength unless all are plain.
  };

  using Trie = std::vector<Node>;
  /// Each trie leaves out the plain tokens of up to so many characters. A walk that skips those
  /// would jump through the whole trie, which is no longer in the cache after a pass.
  static constexpr std::array<uint8_t, 4> kOmittedLengths{0, 8, 13, kMaxPlainLength};

  /// Of the tokens below `count`.
  TokenIndex(const Tokenizer& tokenizer, size_t count);

  /// The smallest trie that has all but the plain tokens of up to `length` characters.
  [[nodiscard]] const Trie& trie_beyond(uint8_t length) const;
  /// The nodes, in the whole trie, of the tokens that begin with `bytes` and go on.
  [[nodiscard]] std::span<const Node> extensions_of(std::string_view bytes) const;

  size_t size;
  std::array<Trie, kOmittedLengths.size()> tries;
  std::vector<std::pair<Token, Token>> twins;       ///< The second has the bytes of the first.
  std::vector<Token> controls;                      ///< Which a grammar knows by their ids.
  TokenSet blanks;                                  ///< Those of white space alone.
  std::array<TokenSet, kMaxPlainLength + 1> plain;  ///< Those of at most so many characters.
};

}  // namespace lacuna
