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

  struct Member {
    Expr text;
    bool is_required;
  };
  /// The members of an object: each named one at most once, and any number of others.
  struct Members {
    std::vector<Member> named;
    Expr other;
    Expr separator;
    /// If set, no member comes before a required one that is named earlier.
    bool keeps_order;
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
  /// At least one of them. Written out, their orders would take an expression for each subset.
  Expr members(Members members);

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
  /// What it holds, counted in expressions.
  [[nodiscard]] size_t weight() const { return nodes_.size() + edges_.size() / 3; }
  [[nodiscard]] size_t bytes() const;
  /// Forgets all edges, and the expressions from the number `kept` on that `root` does not need.
  /// Returns its new number.
  Expr collect_garbage(size_t kept, Expr root);
  /// Making an expression then throws while the weight is over this.
  void limit_weight(size_t most) { max_weight_ = most; }
  /// Throws once the allowance is used up, which bounds both time and memory.
  void spend(uint64_t steps);
  void allow(uint64_t steps) { steps_left_ += steps; }

 private:
  enum class Kind : uint8_t {
    constant,
    range,
    sequence,
    choice,
    repeat,
    both,
    complement,
    rule,
    members
  };
  enum class Satisfiable : uint8_t { unknown, yes, no };
  static constexpr uint32_t kNotDerived = UINT32_MAX;
  static constexpr uint32_t kNoMember = UINT32_MAX;

  /// A choice or an intersection of many is a sorted chain that goes on to the right.
  /// Of members, `low` is the list, `high` the last one that came, and `left` the node before that.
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
  void rebuild_slots(size_t count);
  Expr intern(Node wanted, bool is_surely_satisfiable);
  Expr chain(Kind kind, const std::vector<Expr>& parts);
  Expr complement(Expr expr);
  Expr push(Expr head, Expr tail);

  // In derivatives.cpp.
  std::vector<Edge> derive(Expr expr);
  Expr next_members(Expr expr);
  void add_edges(Expr head, Expr tail, std::vector<Edge>& found);
  std::vector<Edge> unite(std::vector<Edge> overlapping);
  std::vector<Edge> intersect(const std::vector<Edge>& left, const std::vector<Edge>& right);
  std::vector<Edge> invert(const std::vector<Edge>& inner);
  bool search_for_text(Expr start);

  std::vector<Node> nodes_;
  std::vector<Expr> slots_;  ///< A hash table of the nodes.
  std::vector<Edge> edges_;
  std::vector<Members> member_lists_;
  uint64_t steps_left_ = kMaxSteps;
  size_t max_weight_ = SIZE_MAX;
  uint32_t lookups_ = 0;
  size_t depth_ = 0;
};

}  // namespace lacuna
