#pragma once

#include "engine/grammar/pattern.h"
#include "engine/grammar/shape.h"

namespace lacuna {

/// The values that every list among a shape's parts has; none if no part has a list.
std::optional<std::vector<const Json*>> listed_values(const SchemaShape& shape, Grammar& grammar);

/// Compiles the insides of strings, in one spelling.
class StringCompiler {
 public:
  /// `quote` is as for a Speller.
  StringCompiler(Grammar& grammar, char quote, bool is_strict)
      : grammar_(grammar), speller_(grammar, quote), is_strict_(is_strict) {}

  Speller& speller() { return speller_; }
  [[nodiscard]] bool is_strict() const { return is_strict_; }
  Expr texts(const SchemaShape& shape);
  /// Errors name `keyword` of `owner`.
  Expr matching(const std::string& pattern, const Schema& owner, std::string_view keyword,
                Sense sense = Sense::narrow);

 private:
  Expr unlisted_texts(const SchemaShape& shape);
  Expr pattern_rule(const Schema& part);
  Expr format_rule(const Schema& part);

  Grammar& grammar_;
  Speller speller_;
  bool is_strict_;
  std::map<std::pair<std::string, Sense>, Expr> patterns_;
};

}  // namespace lacuna
