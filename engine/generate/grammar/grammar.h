#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace lacuna {

/// A byte, or kFirstControl plus the id of a control token.
using Symbol = uint32_t;
constexpr Symbol kFirstControl = 256;
constexpr Symbol kLastSymbol = INT32_MAX;

/// A set of texts, as an expression of one Grammar. Equal expressions have equal numbers.
enum class Expr : uint32_t {
  nothing,  ///< No text at all.
  empty,    ///< The text without symbols.
  anything
};

constexpr uint32_t kUnbounded = UINT32_MAX;

/// Regular expressions with intersection, complement and recursive rules. What may follow a symbol
/// is again an expression: its *derivative* (Brzozowski, 1964). So expressions are also the states
/// of an automaton, of which only the part that is visited gets built.
class Grammar {
 public:
  /// Any symbol from `first` to `last` leaves `rest`.
  struct Edge {
    Symbol first;
    Symbol last;
    Expr rest;
  };

  /// What a new grammar may spend: about one step for each expression and edge that it makes.
  static constexpr uint64_t kMaxSteps = 2'000'000;

  Grammar();

  Expr range(Symbol first, Symbol last);
  Expr literal(std::string_view bytes);
  Expr sequence(Expr head, Expr tail);
  Expr sequence(std::initializer_list<Expr> parts);
  Expr choice(const std::vector<Expr>& options);
  Expr repeat(Expr body, uint32_t fewest = 0, uint32_t most = kUnbounded);
  Expr optional(Expr body) { return choice({body, Expr::empty}); }
  Expr both(Expr left, Expr right);
  Expr except(Expr kept, Expr excluded);
  Expr starting_with(Expr start) { return sequence(start, Expr::anything); }
  Expr containing(Expr part) { return sequence(Expr::anything, starting_with(part)); }

  /// A name for what `define` gives it later. It must not come to start with itself.
  Expr rule(bool is_nullable);
  void define(Expr rule, Expr body) { node(rule).left = body; }

  /// Whether it has the empty text, so that a text may end here.
  [[nodiscard]] bool is_nullable(Expr expr) const { return node(expr).is_nullable; }
  /// Whether it has any text. For an intersection, that takes a search.
  bool is_satisfiable(Expr expr);
  /// Expr::nothing unless it is satisfiable.
  Expr pruned(Expr expr) { return is_satisfiable(expr) ? expr : Expr::nothing; }
  /// In the order of their symbols. A `rest` may be unsatisfiable.
  std::vector<Edge> edges(Expr expr);
  /// Pruned.
  Expr after(Expr expr, Symbol symbol);
  Expr after(Expr expr, std::string_view bytes);
  bool matches(Expr expr, std::string_view bytes) { return is_nullable(after(expr, bytes)); }

  /// Every expression's number is below this.
  [[nodiscard]] size_t size() const { return nodes_.size(); }
  /// Throws once the allowance is used up, which bounds both time and memory.
  void spend(uint64_t steps);
  void allow(uint64_t steps) { steps_left_ += steps; }

 private:
  enum class Kind : uint8_t { constant, range, sequence, choice, repeat, both, complement, rule };
  enum class Satisfiable : uint8_t { unknown, yes, no };
  static constexpr uint32_t kNotDerived = UINT32_MAX;

  /// A choice or an intersection of many is a sorted chain that goes on to the right.
  struct Node {
    Kind kind;
    bool is_nullable = false;
    Satisfiable satisfiable = Satisfiable::unknown;
    Expr left = Expr::nothing;
    Expr right = Expr::nothing;
    uint32_t low = 0;  ///< These two are symbols, or counts.
    uint32_t high = 0;
    uint32_t first_edge = kNotDerived;
    uint32_t edge_count = 0;
  };

  Node& node(Expr expr) { return nodes_[static_cast<size_t>(expr)]; }
  [[nodiscard]] const Node& node(Expr expr) const { return nodes_[static_cast<size_t>(expr)]; }
  [[nodiscard]] bool is_surely_satisfiable(Expr expr) const {
    return node(expr).satisfiable == Satisfiable::yes;
  }
  /// For work that makes nothing, and is a few times cheaper.
  void spend_a_little() {
    if (++lookups_ % 4 == 0) spend(1);
  }
  Expr& slot_of(const Node& wanted);
  Expr intern(Node wanted, bool is_surely_satisfiable);
  Expr chain(Kind kind, const std::vector<Expr>& parts);
  Expr complement(Expr expr);
  Expr push(Expr head, Expr tail);

  // In derivatives.cpp.
  std::vector<Edge> derive(Expr expr);
  void add_edges(Expr head, Expr tail, std::vector<Edge>& found);
  std::vector<Edge> unite(std::vector<Edge> overlapping);
  std::vector<Edge> intersect(const std::vector<Edge>& left, const std::vector<Edge>& right);
  std::vector<Edge> invert(const std::vector<Edge>& inner);
  bool search_for_text(Expr start);

  std::vector<Node> nodes_;
  std::vector<Expr> slots_;  ///< A hash table of the nodes.
  std::vector<Edge> edges_;
  uint64_t steps_left_ = kMaxSteps;
  uint32_t lookups_ = 0;
  size_t depth_ = 0;
};

}  // namespace lacuna
