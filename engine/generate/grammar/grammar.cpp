// Makes expressions, each in one normal form, so that the automaton has few states.

#include "engine/generate/grammar/grammar.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "formats/base/error.h"

namespace lacuna {

Grammar::Grammar()
    : nodes_{{Kind::constant, false, Satisfiable::no},
             {Kind::constant, true, Satisfiable::yes},
             {Kind::complement, true, Satisfiable::yes}},
      slots_(1024) {}

void Grammar::spend(uint64_t steps) {
  if (steps > steps_left_) {
    steps_left_ = 0;
    fail(ErrorKind::unsupported, "it is too complex: its automaton is over the limit of ",
         kMaxSteps, " steps");
  }
  steps_left_ -= steps;
}

/// Where the node is, or where it belongs.
Expr& Grammar::slot_of(const Node& wanted) {
  const auto key = [](const Node& of) {
    return std::tuple(of.kind, of.left, of.right, of.low, of.high);
  };
  auto hash = static_cast<uint64_t>(wanted.kind);
  for (const uint32_t part : {static_cast<uint32_t>(wanted.left),
                              static_cast<uint32_t>(wanted.right), wanted.low, wanted.high}) {
    hash = (hash + part) * 0x9E3779B97F4A7C15;
  }
  for (auto index = static_cast<size_t>(hash >> 32);; ++index) {
    Expr& slot = slots_[index & (slots_.size() - 1)];
    if (slot == Expr::nothing || key(node(slot)) == key(wanted)) return slot;
  }
}

Expr Grammar::intern(Node wanted, bool is_surely_satisfiable) {
  if (2 * nodes_.size() > slots_.size()) {
    for (const Expr expr : std::exchange(slots_, std::vector<Expr>(4 * slots_.size()))) {
      if (expr != Expr::nothing) slot_of(node(expr)) = expr;
    }
  }
  spend_a_little();
  Expr& slot = slot_of(wanted);
  if (slot != Expr::nothing) return slot;
  spend(1);
  if (is_surely_satisfiable || wanted.is_nullable) wanted.satisfiable = Satisfiable::yes;
  nodes_.push_back(wanted);
  return slot = static_cast<Expr>(nodes_.size() - 1);
}

Expr Grammar::range(Symbol first, Symbol last) {
  if (first > last) return Expr::nothing;
  return intern({.kind = Kind::range, .low = first, .high = last}, true);
}

Expr Grammar::literal(std::string_view bytes) {
  Expr rest = Expr::empty;
  for (size_t i = bytes.size(); i-- > 0;) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    rest = sequence(range(byte, byte), rest);
  }
  return rest;
}

Expr Grammar::sequence(Expr head, Expr tail) {
  if (head == Expr::nothing || tail == Expr::empty) return head;
  if (tail == Expr::nothing || head == Expr::empty) return tail;
  return intern({.kind = Kind::sequence,
                 .is_nullable = is_nullable(head) && is_nullable(tail),
                 .left = head,
                 .right = tail},
                is_surely_satisfiable(head) && is_surely_satisfiable(tail));
}

Expr Grammar::sequence(std::initializer_list<Expr> parts) {
  Expr rest = Expr::empty;
  for (const Expr* part = parts.end(); part != parts.begin();) rest = sequence(*--part, rest);
  return rest;
}

/// A sequence that keeps what comes next at its top, as a parser's stack does. A step then makes
/// only a few nodes, however deep the text is nested.
Expr Grammar::push(Expr head, Expr tail) {
  const Node top = node(head);
  if (top.kind != Kind::sequence) return sequence(head, tail);
  return sequence(top.left, sequence(top.right, tail));
}

Expr Grammar::chain(Kind kind, const std::vector<Expr>& parts) {
  const bool is_choice = kind == Kind::choice;
  const Expr neutral = is_choice ? Expr::nothing : Expr::anything;
  const Expr decisive = is_choice ? Expr::anything : Expr::nothing;
  std::vector<Expr> members;
  for (Expr part : parts) {
    if (part == decisive) return decisive;
    for (; node(part).kind == kind; part = node(part).right) members.push_back(node(part).left);
    if (part != neutral) members.push_back(part);
  }
  if (members.empty()) return neutral;
  spend(members.size() / 4);
  std::ranges::sort(members);
  members.erase(std::unique(members.begin(), members.end()), members.end());
  Expr rest = members[0];
  for (const Expr member : std::span(members).subspan(1)) {
    const bool nullable = is_choice ? is_nullable(member) || is_nullable(rest)
                                    : is_nullable(member) && is_nullable(rest);
    rest = intern({.kind = kind, .is_nullable = nullable, .left = member, .right = rest},
                  is_choice && (is_surely_satisfiable(member) || is_surely_satisfiable(rest)));
  }
  return rest;
}

Expr Grammar::choice(const std::vector<Expr>& options) {
  return options.size() == 1 ? options[0] : chain(Kind::choice, options);
}

Expr Grammar::both(Expr left, Expr right) { return chain(Kind::both, {left, right}); }

Expr Grammar::complement(Expr expr) {
  if (expr == Expr::nothing) return Expr::anything;
  if (node(expr).kind == Kind::complement) return node(expr).left;
  return intern({.kind = Kind::complement, .is_nullable = !is_nullable(expr), .left = expr}, false);
}

Expr Grammar::except(Expr kept, Expr excluded) { return both(kept, complement(excluded)); }

Expr Grammar::repeat(Expr body, uint32_t fewest, uint32_t most) {
  if (fewest > most) return Expr::nothing;
  if (is_nullable(body)) fewest = 0;
  if (most == 0 || body == Expr::empty) return Expr::empty;
  if (body == Expr::nothing) return fewest == 0 ? Expr::empty : Expr::nothing;
  if (most == 1) return fewest == 0 ? optional(body) : body;
  return intern(
      {.kind = Kind::repeat, .is_nullable = fewest == 0, .left = body, .low = fewest, .high = most},
      is_surely_satisfiable(body));
}

Expr Grammar::rule(bool is_nullable) {
  spend(1);
  nodes_.push_back({Kind::rule, is_nullable, Satisfiable::yes});
  return static_cast<Expr>(nodes_.size() - 1);
}

}  // namespace lacuna
