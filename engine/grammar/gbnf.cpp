#include "engine/grammar/gbnf.h"

#include <algorithm>

#include "engine/grammar/syntax.h"
#include "formats/base/error.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

constexpr std::string_view kRuleNameLetters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

class GbnfCompiler {
  using Kind = Syntax::Kind;

 public:
  GbnfCompiler(std::string_view text, Grammar& grammar) : text_(text), grammar_(grammar) {
    text_.take("\xEF\xBB\xBF");
  }

  Expr compile() {
    const size_t root = index_of("root");
    for (skip_space(true); !text_.rest().empty(); skip_space(true)) read_rule();
    for (const Rule& rule : rules_) {
      if (!rule.body) fail(ErrorKind::malformed, "the rule ", quote(rule.name), " is not defined");
    }
    for (size_t index = 0; index < rules_.size(); ++index) declare(index, 0);
    Speller speller(grammar_, Speller::kNoEscapes);
    const auto refer = [this](const Syntax& use) { return rules_[use.rule].expr; };
    for (const Rule& rule : rules_) {
      if (rule.body) grammar_.define(rule.expr, lower(*rule.body, speller, refer));
    }
    return rules_[root].expr;
  }

 private:
  struct Rule {
    std::string_view name;
    std::optional<Syntax> body = std::nullopt;
    bool is_visited = false;
    Expr expr = Expr::nothing;  ///< Until it is declared.
  };

  size_t index_of(std::string_view name) {
    const auto [entry, is_new] = indices_.try_emplace(name, rules_.size());
    if (is_new) rules_.push_back({name});
    return entry->second;
  }

  /// A rule ends with its line, unless something is still open.
  void skip_space(bool crosses_lines) {
    do {
      if (text_.take("#")) text_.take_before("\r\n");
      text_.take_while(crosses_lines ? " \t\r\n" : " \t");
    } while (text_.is_at_any("#"));
  }

  void read_rule() {
    const std::string_view name = text_.take_while(kRuleNameLetters);
    if (name.empty()) text_.reject("the name of a rule");
    skip_space(false);
    text_.expect("::=");
    Syntax body = alternatives(0);
    if (!text_.rest().empty() && !text_.is_at_any("\r\n")) text_.reject("the end of the line");
    rules_[index_of(name)].body = std::move(body);
  }

  Syntax alternatives(size_t depth) {
    text_.check_depth(depth);
    Syntax options{Kind::choice};
    do {
      Syntax& option = options.parts.emplace_back(Syntax{Kind::sequence});
      skip_space(true);
      while (!text_.rest().empty() && !text_.is_at_any("|)\r\n")) {
        option.parts.push_back(element(depth));
        size_t repetitions = 0;
        do {
          text_.check_depth(depth + repetitions++ * kRepetitionDepth);
          skip_space(depth != 0);
        } while (text_.take_repetition(option.parts.back()));
      }
    } while (take_bar());
    return options;
  }

  /// It may begin a line too.
  bool take_bar() {
    const Scanner before = text_;
    skip_space(true);
    if (text_.take("|")) return true;
    text_ = before;
    return false;
  }

  Syntax element(size_t depth) {
    const auto one_of = [](CharSet set) {
      return Syntax{.kind = Kind::characters, .characters = std::move(set)};
    };
    if (text_.take(".")) return one_of(CharSet::all());
    if (text_.take("[")) return one_of(bracket());
    if (text_.take("(")) {
      Syntax inner = alternatives(depth + 1);
      text_.expect(")");
      return inner;
    }
    if (text_.take("\"")) {
      Syntax letters{Kind::sequence};
      while (!text_.take("\"")) {
        const char32_t code = character("\"");
        letters.parts.push_back(one_of({code, code}));
      }
      return letters;
    }
    if (text_.is_at_any("<!")) text_.refuse("a token in a grammar");
    const std::string_view name = text_.take_while(kRuleNameLetters);
    if (name.empty()) text_.reject("a text, a class or the name of a rule");
    return {.kind = Kind::rule, .rule = index_of(name)};
  }

  CharSet bracket() {
    const bool is_negative = text_.take("^");
    std::vector<CharSet::Range> ranges;
    while (!text_.take("]")) {
      const char32_t first = character("]");
      const bool is_range = !text_.rest().starts_with("-]") && text_.take("-");
      ranges.push_back({first, is_range ? character("]") : first});
      if (ranges.back().last < first) text_.reject("a range that ends in a later character");
    }
    const CharSet listed(std::move(ranges));
    return is_negative ? ~listed : listed;
  }

  char32_t character(std::string_view closer) {
    if (text_.rest().empty()) text_.reject(closer);
    if (!text_.take("\\")) return text_.take_character();
    if (text_.take("x")) return text_.take_hex(2);
    if (text_.take("u")) return text_.take_hex(4);
    if (text_.take("U")) return text_.take_hex(8);
    if (text_.take("n")) return '\n';
    if (text_.take("r")) return '\r';
    if (text_.take("t")) return '\t';
    if (!text_.is_at_any("\\\"[]-^")) text_.reject("a known escape");
    return text_.take_character();
  }

  /// Follows the rules that one starts with, to learn whether it may be empty.
  Expr declare(size_t index, size_t depth) {
    Rule& rule = rules_[index];
    if (rule.expr != Expr::nothing || !rule.body) return rule.expr;
    if (rule.is_visited) {
      fail(ErrorKind::unsupported, "the rule ", quote(rule.name),
           " starts with itself; write such left recursion as a repetition");
    }
    if (depth > kMaxStartDepth) {
      fail(ErrorKind::unsupported, "the rules that start with one another nest too deep at ",
           quote(rule.name));
    }
    rule.is_visited = true;
    return rule.expr = grammar_.rule(may_be_empty(*rule.body, depth + 1));
  }

  bool may_be_empty(const Syntax& syntax, size_t depth) {
    const auto is_empty = [&](const Syntax& part) { return may_be_empty(part, depth + 1); };
    switch (syntax.kind) {
      case Kind::rule:
        return grammar_.is_nullable(declare(syntax.rule, depth));
      case Kind::sequence:
        return std::ranges::all_of(syntax.parts, is_empty);
      case Kind::choice:  // Each option is visited, since any may be left-recursive.
        return std::ranges::count_if(syntax.parts, is_empty) != 0;
      case Kind::repeat:
        return is_empty(syntax.parts[0]) || syntax.fewest == 0;
      default:
        return false;
    }
  }

  // These bound the stack.
  static constexpr size_t kRepetitionDepth = 4;
  static constexpr size_t kMaxStartDepth = 300;

  Scanner text_;
  Grammar& grammar_;
  std::vector<Rule> rules_;
  std::map<std::string_view, size_t> indices_;
};

}  // namespace

Expr compile_gbnf(std::string_view text, Grammar& grammar) {
  if (text.size() > kMaxGbnfBytes) {
    fail(ErrorKind::unsupported, "it is over the limit of ", kMaxGbnfBytes, " bytes");
  }
  if (valid_utf8_prefix(text) != text.size()) fail(ErrorKind::malformed, "it is not UTF-8");
  return GbnfCompiler(text, grammar).compile();
}

}  // namespace lacuna
