#pragma once

#include <map>
#include <string>

#include "engine/grammar/char_set.h"
#include "engine/grammar/grammar.h"

namespace lacuna {

/// Turns characters into the bytes that spell them: plain UTF-8, or the inside of a string with
/// JSON's escapes. Neither can spell half of a surrogate pair.
class Speller {
 public:
  static constexpr char kNoEscapes = 0;

  /// `quote` is what encloses the string.
  Speller(Grammar& grammar, char quote) : grammar_(grammar), quote_(quote) {}

  [[nodiscard]] Grammar& grammar() const { return grammar_; }
  /// Every spelling of one of the characters. Complements and intersections rely on the "every".
  Expr any_of(const CharSet& characters);
  Expr any_character() { return any_of(CharSet::all()); }
  Expr every_spelling(std::string_view text);
  [[nodiscard]] std::string usual_spelling(std::string_view text) const;

 private:
  Expr utf8(const CharSet& characters);
  Expr escaped(const CharSet& characters);
  Expr surrogate_pairs(const CharSet& characters);
  Expr digits(const CharSet& numbers, char32_t base, unsigned count, unsigned bits);
  Expr digit(unsigned value, unsigned bits);
  [[nodiscard]] char escape_letter(char32_t code) const;

  Grammar& grammar_;
  char quote_;
  std::map<std::u32string, Expr> known_;
};

}  // namespace lacuna
