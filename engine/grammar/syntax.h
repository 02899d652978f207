// What the parsers of patterns and of GBNF share.
#pragma once

#include <functional>

#include "engine/grammar/speller.h"

namespace lacuna {

struct Syntax {
  enum class Kind {
    characters,
    sequence,
    choice,
    repeat,
    rule,  ///< GBNF has this, and patterns have the rest.
    start,
    end,
    lookahead,
    negative_lookahead
  };

  Kind kind;
  std::vector<Syntax> parts = {};
  CharSet characters = {};
  uint32_t fewest = 0;
  uint32_t most = 0;
  size_t rule = 0;
};

/// `lower_other` takes what is neither characters, a sequence, a choice nor a repetition.
Expr lower(const Syntax& syntax, Speller& speller,
           const std::function<Expr(const Syntax&)>& lower_other);

/// Reads valid UTF-8 from left to right.
class Scanner {
 public:
  static constexpr size_t kMaxDepth = 32;

  explicit Scanner(std::string_view text) : text_(text), rest_(text) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] bool is_at_any(std::string_view letters) const {
    return !rest_.empty() && letters.find(rest_[0]) != std::string_view::npos;
  }
  bool take(std::string_view expected);
  void expect(std::string_view expected);
  std::string_view take_while(std::string_view letters);
  /// Leaves the letter that it finds.
  std::string_view take_before(std::string_view letters);
  char32_t take_character();
  char32_t take_hex(size_t digits);
  /// Wraps `body` in a repetition, if one of `*`, `+`, `?`, `{2}`, `{2,}` or `{2,5}` comes next.
  bool take_repetition(Syntax& body);
  void check_depth(size_t depth) const;

  /// These throw, and say where in the text.
  [[noreturn]] void reject(std::string_view expected) const;
  [[noreturn]] void refuse(std::string_view what) const;

 private:
  std::optional<uint32_t> take_count();
  [[nodiscard]] std::string place() const;

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace lacuna
