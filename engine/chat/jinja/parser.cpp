#include <algorithm>
#include <optional>

#include "engine/chat/jinja/builtins.h"
#include "engine/chat/jinja/lexer.h"
#include "engine/chat/jinja/syntax.h"
#include "formats/base/json.h"

namespace lacuna::jinja {
namespace {

using Kind = Lexeme::Kind;
using Words = std::initializer_list<std::string_view>;

/// Recursive descent, with a method for each level of Jinja's precedence.
class Parser {
 public:
  explicit Parser(std::string_view source) : lexemes_(split_template(source)) {}

  /// Reads up to one of the statements `endings`, and leaves its name next.
  Node body(Words endings) {
    const Nesting nesting(*this);
    Node result = make(NodeKind::body);
    while (peek().kind != Kind::end) {
      if (peek().kind == Kind::text) {
        adopt(result, make(NodeKind::print, literal(Value::of(next().text))));
      } else if (accept("{{")) {
        adopt(result, make(NodeKind::print, expression()));
        expect("}}");
      } else {
        expect("{%");
        if (sees(endings)) return result;
        adopt(result, statement());
        expect("%}");
      }
    }
    if (endings.size() != 0) complain(*std::rbegin(endings));
    return result;
  }

 private:
  class Nesting {
   public:
    explicit Nesting(Parser& parser) : depth_(parser.depth_) { parser.check_nesting(++depth_); }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    size_t& depth_;
  };

  [[nodiscard]] const Lexeme& peek(size_t ahead = 0) const {
    return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
  }
  const Lexeme& next() { return lexemes_[std::min(position_++, lexemes_.size() - 1)]; }
  [[nodiscard]] bool sees(Words words, size_t ahead = 0) const {
    return (peek(ahead).kind == Kind::symbol || peek(ahead).kind == Kind::name) &&
           std::ranges::find(words, peek(ahead).text) != words.end();
  }
  bool accept(std::string_view word) { return sees({word}) && next().kind != Kind::end; }
  void expect(std::string_view word) {
    if (!accept(word)) complain(word);
  }
  std::string name() {
    if (peek().kind != Kind::name) complain("a name");
    return next().text;
  }
  [[noreturn]] void complain(std::string_view expected) const {
    reject("line ", peek().line, ": expected ", expected, ", found ", quote(peek().text));
  }
  void check_nesting(size_t depth) const {
    if (depth > kMaxNesting) {
      reject("line ", peek().line, ": nested deeper than the limit of ", kMaxNesting);
    }
  }

  void adopt(Node& parent, Node child) const {
    parent.height = std::max(parent.height, child.height + 1);
    check_nesting(parent.height);
    parent.children.push_back(std::move(child));
  }
  template <class... Children>
  [[nodiscard]] Node make(NodeKind kind, Children... children) const {
    Node node{kind, lexemes_[std::clamp<size_t>(position_, 1, lexemes_.size()) - 1].line};
    (adopt(node, std::move(children)), ...);
    return node;
  }
  template <class... Children>
  [[nodiscard]] Node make_named(NodeKind kind, std::string_view text, Children... children) const {
    Node node = make(kind, std::move(children)...);
    node.text = text;
    return node;
  }
  [[nodiscard]] Node literal(Value value) const {
    Node node = make(NodeKind::literal);
    node.value = std::move(value);
    return node;
  }

  Node statement() {
    const std::string keyword = name();
    if (keyword == "if") return branch();
    if (keyword == "for") return loop();
    if (keyword == "set") return assignment();
    if (keyword == "macro") return macro();
    if (keyword == "generation") return closed_body("endgeneration");
    if (keyword == "break" || keyword == "continue") return make_named(NodeKind::jump, keyword);
    refuse("statement", keyword);
  }

  Node closed_body(std::string_view ending) {
    expect("%}");
    Node result = body({ending});
    next();
    return result;
  }

  Node branch() {
    const Nesting nesting(*this);
    Node result = make(NodeKind::branch, expression());
    expect("%}");
    adopt(result, body({"elif", "else", "endif"}));
    const std::string ending = name();
    if (ending == "endif") adopt(result, make(NodeKind::body));
    if (ending == "elif") adopt(result, branch());
    if (ending == "else") adopt(result, closed_body("endif"));
    return result;
  }

  Node loop() {
    Node result = make(NodeKind::loop, target());
    expect("in");
    adopt(result, either());
    adopt(result, accept("if") ? expression() : literal(true));
    if (sees({"recursive"})) refuse("loop option", "recursive");
    expect("%}");
    adopt(result, body({"else", "endfor"}));
    adopt(result, name() == "else" ? closed_body("endfor") : make(NodeKind::body));
    return result;
  }

  /// A name, several names, or a namespace's attribute.
  Node target() {
    const bool is_enclosed = accept("(");
    Node result = make_named(NodeKind::variable, name());
    if (accept(".")) return make(NodeKind::item, std::move(result), literal(Value::of(name())));
    if (sees({","})) result = make(NodeKind::list, std::move(result));
    while (accept(",")) adopt(result, make_named(NodeKind::variable, name()));
    if (is_enclosed) expect(")");
    return result;
  }

  Node assignment() {
    Node result = make(NodeKind::assignment, target());
    adopt(result, accept("=") ? expression() : make(NodeKind::capture, closed_body("endset")));
    return result;
  }

  Node macro() {
    Node result = make_named(NodeKind::macro, name());
    expect("(");
    each_until(")", [&] {
      const std::string parameter = name();
      adopt(result,
            make_named(NodeKind::named, parameter, accept("=") ? expression() : literal({})));
    });
    adopt(result, closed_body("endmacro"));
    return result;
  }

  template <class ReadItem>
  void each_until(std::string_view closing, ReadItem read_item) {
    while (!accept(closing)) {
      read_item();
      if (!sees({closing})) expect(",");
    }
  }

  Node expression() {
    const Nesting nesting(*this);
    Node result = either();
    while (accept("if")) {
      Node condition = either();
      Node otherwise = accept("else") ? expression() : literal({});
      result =
          make(NodeKind::choice, std::move(condition), std::move(result), std::move(otherwise));
    }
    return result;
  }

  Node chain(NodeKind kind, Words symbols, Node (Parser::*operand)()) {
    Node result = (this->*operand)();
    while (sees(symbols)) {
      result = make_named(kind, next().text, std::move(result));
      adopt(result, (this->*operand)());
    }
    return result;
  }

  Node either() { return chain(NodeKind::either, {"or"}, &Parser::both); }
  Node both() { return chain(NodeKind::both, {"and"}, &Parser::negation); }
  Node negation() {
    if (!accept("not")) return comparison();
    const Nesting nesting(*this);
    return make(NodeKind::negation, negation());
  }

  /// a < b < c means a < b and b < c.
  Node comparison() {
    Node left = sum();
    std::optional<Node> result;
    while (sees({"==", "!=", "<", "<=", ">", ">=", "in"}) || (sees({"not"}) && sees({"in"}, 1))) {
      const std::string symbol = accept("not") ? "not " + name() : next().text;
      Node step = make_named(NodeKind::operation, symbol, std::move(left));
      adopt(step, sum());
      left = sees({"==", "!=", "<", "<=", ">", ">=", "in", "not"}) ? repeatable(step.children[1])
                                                                   : literal({});
      result = result ? make(NodeKind::both, std::move(*result), std::move(step)) : std::move(step);
    }
    return result ? std::move(*result) : std::move(left);
  }

  /// Copying larger operands could double the tree at each level.
  static Node repeatable(const Node& operand) {
    if (operand.height > 3) refuse("expression", "a long operand in a chain of comparisons");
    return operand;
  }

  Node sum() { return chain(NodeKind::operation, {"+", "-"}, &Parser::concatenation); }
  Node concatenation() { return chain(NodeKind::operation, {"~"}, &Parser::product); }
  Node product() { return chain(NodeKind::operation, {"*", "/", "//", "%"}, &Parser::filtered); }

  Node filtered() {
    Node result = signed_value();
    while (sees({"|", "is"})) {
      if (accept("is")) {
        result = test(std::move(result));
        continue;
      }
      next();
      result = make_named(NodeKind::filter, name(), std::move(result));
      if (accept("(")) read_arguments(result);
    }
    if (sees({"**"})) refuse("operator", "**");
    return result;
  }

  Node test(Node subject) {
    const bool is_negated = accept("not");
    Node result = make_named(NodeKind::test, name(), std::move(subject));
    const bool sees_value =
        peek().kind == Kind::symbol ? sees({"[", "{"}) : !sees({"else", "or", "and", "if", "is"});
    if (accept("(")) {
      read_arguments(result);
    } else if (sees_value) {
      adopt(result, postfixed());
    }
    return is_negated ? make(NodeKind::negation, std::move(result)) : std::move(result);
  }

  Node signed_value() {
    if (!sees({"-", "+"})) return postfixed();
    const Nesting nesting(*this);
    Node result = make_named(NodeKind::operation, next().text, literal(int64_t{0}));
    adopt(result, signed_value());
    return result;
  }

  Node postfixed() {
    Node result = primary();
    while (sees({".", "["})) {
      if (next().text == "[") {
        result = subscript(std::move(result));
      } else if (peek().kind == Kind::number) {
        result = make(NodeKind::item, std::move(result), primary());
      } else if (const std::string member = name(); accept("(")) {
        result = make_named(NodeKind::method, member, std::move(result));
        read_arguments(result);
      } else {
        result = make(NodeKind::item, std::move(result), literal(Value::of(member)));
      }
    }
    return result;
  }

  Node subscript(Node subject) {
    const auto part = [&] { return sees({":", "]"}) ? literal(Value::None{}) : expression(); };
    Node result = make(NodeKind::item, std::move(subject), part());
    if (accept(":")) {
      result.kind = NodeKind::slice;
      adopt(result, part());
      adopt(result, accept(":") ? part() : literal(Value::None{}));
    }
    expect("]");
    return result;
  }

  void read_arguments(Node& call) {
    each_until(")", [&] {
      if (peek().kind != Kind::name || !sees({"="}, 1)) return adopt(call, expression());
      const std::string key = name();
      next();
      adopt(call, make_named(NodeKind::named, key, expression()));
    });
  }

  Node primary() {
    if (peek().kind == Kind::name) return named_value();
    if (peek().kind == Kind::number) return number();
    if (peek().kind == Kind::string) {
      std::string text;
      while (peek().kind == Kind::string) text += next().text;
      return literal(Value::of(text));
    }
    Node result = make(NodeKind::list);
    if (accept("(")) {
      if (accept(")")) return result;
      Node first = expression();
      if (accept(")")) return first;
      adopt(result, std::move(first));
      expect(",");
      each_until(")", [&] { adopt(result, expression()); });
    } else if (accept("[")) {
      each_until("]", [&] { adopt(result, expression()); });
    } else if (accept("{")) {
      result.kind = NodeKind::mapping;
      each_until("}", [&] {
        adopt(result, expression());
        expect(":");
        adopt(result, expression());
      });
    } else {
      complain("a value");
    }
    return result;
  }

  Node number() {
    const Json number = Json::parse(next().text);
    if (const auto* integer = number.get<int64_t>()) return literal(*integer);
    if (const auto* fraction = number.get<double>()) return literal(*fraction);
    return literal(Value::BigInteger{number.dump()});
  }

  Node named_value() {
    if (accept("true") || accept("True")) return literal(true);
    if (accept("false") || accept("False")) return literal(false);
    if (accept("none") || accept("None")) return literal(Value::None{});
    Node result = make_named(NodeKind::variable, name());
    if (accept("(")) {
      result.kind = NodeKind::call;
      read_arguments(result);
    }
    return result;
  }

  std::vector<Lexeme> lexemes_;
  size_t position_ = 0;
  size_t depth_ = 0;
};

}  // namespace

Node parse_template(std::string_view source) {
  if (source.size() > kMaxTemplateBytes) {
    reject("it has ", source.size(), " bytes, over the limit of ", kMaxTemplateBytes);
  }
  return Parser(source).body({});
}

}  // namespace lacuna::jinja
