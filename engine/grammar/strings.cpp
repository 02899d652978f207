#include "engine/grammar/strings.h"

#include <set>

#include "engine/grammar/numbers.h"
#include "engine/grammar/string_formats.h"
#include "formats/base/error.h"

namespace lacuna {

std::optional<std::vector<const Json*>> listed_values(const SchemaShape& shape, Grammar& grammar) {
  const auto identity = [&grammar](const Json* value) {
    std::string text = value->get<double>() != nullptr ? plain_numeral(*value) : value->dump();
    grammar.spend(1 + text.size() / 16);
    return text;
  };
  std::optional<std::vector<const Json*>> common;
  for (const Schema* part : shape.parts) {
    if (!part->values) continue;
    grammar.spend(part->values->size());
    if (!common) {
      common = part->values;
      continue;
    }
    std::set<std::string> own;
    for (const Json* value : *part->values) own.insert(identity(value));
    std::erase_if(*common, [&](const Json* value) { return !own.contains(identity(value)); });
  }
  return common;
}

Expr StringCompiler::texts(const SchemaShape& shape) {
  if ((shape.types & kStringType) == 0) return Expr::nothing;
  const Expr allowed = unlisted_texts(shape);
  const auto values = listed_values(shape, grammar_);
  if (!values) return allowed;
  std::vector<Expr> options;
  for (const Json* value : *values) {
    const auto* text = value->get<std::string>();
    if (text == nullptr) continue;
    grammar_.spend(text->size());
    const std::string spelling = speller_.usual_spelling(*text);
    if (grammar_.matches(allowed, spelling)) options.push_back(grammar_.literal(spelling));
  }
  return grammar_.choice(options);
}

Expr StringCompiler::unlisted_texts(const SchemaShape& shape) {
  const auto [fewest, most] = shape.counts(&Schema::length);
  Expr allowed = Expr::anything;
  for (const Schema* part : shape.parts) {
    if (part->pattern != nullptr) allowed = grammar_.both(allowed, pattern_rule(*part));
    if (part->format != nullptr) allowed = grammar_.both(allowed, format_rule(*part));
  }
  if (allowed == Expr::anything || fewest != 0 || most != kUnbounded) {
    allowed = grammar_.both(allowed, grammar_.repeat(speller_.any_character(), fewest, most));
  }
  return grammar_.pruned(allowed);
}

Expr StringCompiler::pattern_rule(const Schema& part) {
  try {
    return matching(*part.pattern, part, "pattern");
  } catch (const Error&) {
    if (is_strict_) throw;
    return Expr::anything;
  }
}

Expr StringCompiler::format_rule(const Schema& part) {
  if (const auto pattern = pattern_of_format(part)) return matching(*pattern, part, "format");
  // zod names many formats of its own, and spells each out in a pattern.
  if (is_strict_ && part.pattern == nullptr) {
    refuse_keyword(part, "format", " with the value " + quote(*part.format));
  }
  return Expr::anything;
}

Expr StringCompiler::matching(const std::string& pattern, const Schema& owner,
                              std::string_view keyword, Sense sense) {
  grammar_.spend(1 + pattern.size() / 64);
  if (const auto known = patterns_.find({pattern, sense}); known != patterns_.end())
    return known->second;
  const Expr texts = about_field(concat(owner.path, '.', keyword),
                                 [&] { return compile_pattern(pattern, speller_, sense); });
  return patterns_[{pattern, sense}] = texts;
}

}  // namespace lacuna
