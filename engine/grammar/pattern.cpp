#include "engine/grammar/pattern.h"

#include <algorithm>

#include "engine/grammar/syntax.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

using Kind = Syntax::Kind;

CharSet named_class(char32_t letter, bool is_wide) {
  const auto category = [](const char* name) {
    return CharSet::of_category(name).value_or(CharSet());
  };
  if (letter == 'd') return is_wide ? category("Nd") : CharSet('0', '9');
  if (letter == 's') {
    CharSet spaces = CharSet::of(" \t\n\v\f\r");
    if (!is_wide) return spaces;
    return spaces | category("Z") | CharSet({{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}});
  }
  if (!is_wide) return CharSet({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
  return category("L") | category("N") | category("M") | category("Pc");
}

class PatternParser {
 public:
  PatternParser(std::string_view pattern, Sense sense, Grammar& grammar)
      : text_(pattern), grammar_(grammar), is_wide_(sense == Sense::wide) {}

  Syntax parse() {
    Syntax whole = alternatives(0);
    if (!text_.rest().empty()) text_.reject("a ( for the )");
    return whole;
  }

 private:
  Syntax alternatives(size_t depth) {
    text_.check_depth(depth);
    Syntax options{Kind::choice};
    do {
      Syntax& option = options.parts.emplace_back(Syntax{Kind::sequence});
      while (!text_.rest().empty() && !text_.is_at_any("|)")) {
        option.parts.push_back(atom(depth));
        // A lazy repetition matches the same texts.
        if (text_.take_repetition(option.parts.back())) text_.take("?");
      }
    } while (text_.take("|"));
    return options;
  }

  Syntax atom(size_t depth) {
    if (text_.take("^")) return {Kind::start};
    if (text_.take("$")) return {Kind::end};
    if (text_.take("(")) return group(depth);
    if (text_.is_at_any("*+?")) text_.reject("something to repeat");
    CharSet characters;
    if (text_.take(".")) {
      characters = ~CharSet::of("\n");
      if (!is_wide_) characters = characters & ~CharSet({{'\r', '\r'}, {0x2028, 0x2029}});
    } else {
      characters = text_.take("[") ? bracket() : member(false);
    }
    return {.kind = Kind::characters, .characters = std::move(characters)};
  }

  Syntax group(size_t depth) {
    Syntax result{Kind::sequence};
    if (text_.take("?=")) {
      result.kind = Kind::lookahead;
    } else if (text_.take("?!")) {
      result.kind = Kind::negative_lookahead;
    } else if (text_.take("?<=") || text_.take("?<!")) {
      text_.refuse("a lookbehind");
    } else if (text_.take("?<") || text_.take("?P<")) {
      text_.take_before(">");
      text_.expect(">");
    } else if (!text_.take("?:") && text_.take("?")) {
      text_.refuse("flags or such a group");
    }
    const bool is_negative = result.kind == Kind::negative_lookahead;
    if (is_negative) is_wide_ = !is_wide_;
    result.parts.push_back(alternatives(depth + 1));
    if (is_negative) is_wide_ = !is_wide_;
    text_.expect(")");
    return result;
  }

  CharSet bracket() {
    const bool is_negative = text_.take("^");
    if (is_negative) is_wide_ = !is_wide_;
    std::vector<CharSet::Range> ranges;
    while (!text_.take("]")) {
      if (text_.rest().empty()) text_.reject("]");
      // JavaScript takes these as they stand, and pydantic as sets.
      for (const std::string_view mark : {"[:", "&&", "~~", "--["}) {
        if (text_.rest().starts_with(mark)) text_.refuse(concat(mark, " in a class"));
      }
      const CharSet first = member(true);
      ranges.insert(ranges.end(), first.ranges().begin(), first.ranges().end());
      if (!is_single(first) || text_.rest().starts_with("-]") || !text_.take("-")) continue;
      const CharSet last = member(true);
      if (!is_single(last) || last.ranges()[0].first < ranges.back().first) {
        text_.reject("a range that ends in a later character");
      }
      ranges.back().last = last.ranges()[0].first;
    }
    if (is_negative) is_wide_ = !is_wide_;
    const CharSet listed(std::move(ranges));
    return is_negative ? ~listed : listed;
  }

  static bool is_single(const CharSet& set) {
    return set.ranges().size() == 1 && set.ranges()[0].first == set.ranges()[0].last;
  }

  CharSet member(bool is_in_bracket) {
    char32_t code = text_.take_character();
    if (code != '\\') return {code, code};
    if (text_.is_at_any("dDsSwWpP")) return escaped_class();
    code = is_in_bracket && text_.take("b") ? '\b' : escaped_character();
    return {code, code};
  }

  CharSet escaped_class() {
    const char32_t letter = text_.take_character();
    const bool is_negative = letter < 'a';
    std::optional<CharSet> set;
    if (letter == 'p' || letter == 'P') {
      text_.expect("{");
      const std::string_view name = text_.take_before("}");
      text_.expect("}");
      set = CharSet::of_category(name);
      if (!set) text_.refuse("the property " + quote(name));
    } else {
      set = named_class(is_negative ? letter - 'A' + 'a' : letter, is_wide_ != is_negative);
    }
    grammar_.spend(set->ranges().size() * 4);
    return is_negative ? ~*set : *set;
  }

  char32_t escaped_character() {
    if (text_.take("x")) return text_.take_hex(2);
    if (text_.take("u{")) {
      const char32_t code = text_.take_hex(std::min<size_t>(text_.rest().find('}'), 6));
      text_.expect("}");
      return code;
    }
    if (text_.take("u")) {
      const char32_t code = text_.take_hex(4);
      if (code < 0xD800 || code >= 0xDC00 || !text_.take("\\u")) return code;
      return 0x10000 + ((code - 0xD800) << 10) + (text_.take_hex(4) & 0x3FF);
    }
    const char32_t code = text_.take_character();
    const size_t index = std::u32string_view(U"0fnrtv").find(code);
    if (index != std::u32string_view::npos) return U"\0\f\n\r\t\v"[index];
    if (named_class('w', false).has_any(code, code) && code != '_') {
      text_.refuse(concat("the escape \\", static_cast<char>(code)));
    }
    return code;
  }

  Scanner text_;
  Grammar& grammar_;
  bool is_wide_;
};

bool has_kind(const Syntax& syntax, Kind first, Kind last) {
  return (syntax.kind >= first && syntax.kind <= last) ||
         std::ranges::any_of(syntax.parts,
                             [=](const Syntax& part) { return has_kind(part, first, last); });
}

bool may_consume(const Syntax& syntax) {
  return syntax.kind == Kind::characters ||
         (syntax.kind < Kind::start && std::ranges::any_of(syntax.parts, may_consume));
}

/// Where in the text a part of the pattern begins.
enum class Place { start, later, unknown };

/// The texts that are a match of `syntax` and then one of `rest`. An anchor or a lookahead is a
/// condition on all that follows it, so the pattern is built from its end.
Expr followed_by(const Syntax& syntax, Expr rest, Place place, Speller& speller) {
  Grammar& grammar = speller.grammar();
  if (!has_kind(syntax, Kind::start, Kind::negative_lookahead)) {
    return grammar.sequence(lower(syntax, speller, nullptr), rest);
  }
  const std::vector<Syntax>& parts = syntax.parts;
  switch (syntax.kind) {
    case Kind::start:
      if (place == Place::unknown) break;
      return place == Place::start ? rest : Expr::nothing;
    case Kind::end:
      return grammar.is_nullable(rest) ? Expr::empty : Expr::nothing;
    case Kind::lookahead:
      return grammar.both(rest, followed_by(parts[0], Expr::anything, place, speller));
    case Kind::negative_lookahead:
      return grammar.except(rest, followed_by(parts[0], Expr::anything, place, speller));
    case Kind::choice: {
      std::vector<Expr> options;
      options.reserve(parts.size());
      for (const Syntax& part : parts) options.push_back(followed_by(part, rest, place, speller));
      return grammar.choice(options);
    }
    case Kind::sequence: {
      const auto first_consumer = std::ranges::find_if(parts, may_consume);
      for (auto part = parts.end(); part != parts.begin();) {
        const bool has_moved = --part > first_consumer && place == Place::start;
        rest = followed_by(*part, rest, has_moved ? Place::unknown : place, speller);
      }
      return rest;
    }
    default:
      if (syntax.fewest != 0 || syntax.most != 1) break;
      return grammar.choice({rest, followed_by(parts[0], rest, place, speller)});
  }
  fail(ErrorKind::unsupported,
       "Lacuna cannot enforce a ^ after other text, or an anchor or lookahead that is repeated");
}

}  // namespace

Expr compile_pattern(std::string_view pattern, Speller& speller, Sense sense) {
  Grammar& grammar = speller.grammar();
  grammar.spend(4 * pattern.size());
  const Syntax syntax = PatternParser(pattern, sense, grammar).parse();
  const Expr character = speller.any_character();
  const Expr any_text = grammar.repeat(character);
  const Expr at_start = followed_by(syntax, any_text, Place::start, speller);
  const Expr later = followed_by(syntax, any_text, Place::later, speller);
  return grammar.choice({at_start, grammar.sequence({character, any_text, later})});
}

}  // namespace lacuna
