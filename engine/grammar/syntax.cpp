#include "engine/grammar/syntax.h"

#include <algorithm>
#include <charconv>

#include "formats/base/error.h"
#include "formats/base/utf8.h"

namespace lacuna {

Expr lower(const Syntax& syntax, Speller& speller,
           const std::function<Expr(const Syntax&)>& lower_other) {
  using enum Syntax::Kind;
  Grammar& grammar = speller.grammar();
  if (syntax.kind == characters) return speller.any_of(syntax.characters);
  if (syntax.kind != sequence && syntax.kind != choice && syntax.kind != repeat) {
    return lower_other(syntax);
  }
  std::vector<Expr> parts;
  parts.reserve(syntax.parts.size());
  for (const Syntax& part : syntax.parts) parts.push_back(lower(part, speller, lower_other));
  if (syntax.kind == choice) return grammar.choice(parts);
  if (syntax.kind == repeat) return grammar.repeat(parts[0], syntax.fewest, syntax.most);
  Expr rest = Expr::empty;
  for (size_t i = parts.size(); i-- > 0;) rest = grammar.sequence(parts[i], rest);
  return rest;
}

bool Scanner::take(std::string_view expected) {
  if (!rest_.starts_with(expected)) return false;
  rest_.remove_prefix(expected.size());
  return true;
}

void Scanner::expect(std::string_view expected) {
  if (!take(expected)) reject(expected);
}

std::string_view Scanner::take_while(std::string_view letters) {
  const std::string_view taken = rest_.substr(0, rest_.find_first_not_of(letters));
  rest_.remove_prefix(taken.size());
  return taken;
}

std::string_view Scanner::take_before(std::string_view letters) {
  const std::string_view taken = rest_.substr(0, rest_.find_first_of(letters));
  rest_.remove_prefix(taken.size());
  return taken;
}

char32_t Scanner::take_character() {
  if (rest_.empty()) reject("more");
  const Utf8Character character = first_character(rest_);
  rest_.remove_prefix(character.size);
  return character.code;
}

char32_t Scanner::take_hex(size_t digits) {
  const std::string_view text = rest_.substr(0, digits);
  uint32_t code = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), code, 16);
  if (error != std::errc() || static_cast<size_t>(end - text.data()) != digits ||
      code > kLastCharacter) {
    reject(concat("a character's number, in ", digits, " hexadecimal digits"));
  }
  rest_.remove_prefix(digits);
  return code;
}

std::optional<uint32_t> Scanner::take_count() {
  take_while(" ");
  const std::string_view digits = take_while("0123456789");
  if (digits.size() > 9) refuse("so large a count");
  take_while(" ");
  uint32_t count = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), count);
  return digits.empty() ? std::nullopt : std::optional(count);
}

bool Scanner::take_repetition(Syntax& body) {
  Syntax repetition{.kind = Syntax::Kind::repeat, .most = kUnbounded};
  const std::string_view start = rest_;
  if (take("+")) {
    repetition.fewest = 1;
  } else if (take("?")) {
    repetition.most = 1;
  } else if (take("{")) {
    const std::optional<uint32_t> fewest = take_count();
    repetition.fewest = fewest.value_or(0);
    const bool has_comma = take(",");
    repetition.most = has_comma ? take_count().value_or(kUnbounded) : repetition.fewest;
    if (!(fewest || has_comma) || !take("}")) {
      rest_ = start;
      return false;
    }
    if (repetition.fewest > repetition.most) reject("the smaller count first");
  } else if (!take("*")) {
    return false;
  }
  repetition.parts.push_back(std::move(body));
  body = std::move(repetition);
  return true;
}

void Scanner::check_depth(size_t depth) const {
  if (depth > kMaxDepth) refuse(concat("nesting over the limit of ", kMaxDepth, " levels"));
}

std::string Scanner::place() const {
  const auto line = 1 + std::ranges::count(text_.substr(0, text_.size() - rest_.size()), '\n');
  return concat(text_.find('\n') == std::string_view::npos ? "" : concat("in line ", line, ", "),
                rest_.empty() ? "at the end" : "before " + quote(rest_, 20));
}

void Scanner::reject(std::string_view expected) const {
  fail(ErrorKind::malformed, "expected ", expected, ' ', place());
}

void Scanner::refuse(std::string_view what) const {
  fail(ErrorKind::unsupported, "Lacuna cannot enforce ", what, ", ", place());
}

}  // namespace lacuna
