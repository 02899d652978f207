// Makes expressions, each in one normal form, so that the automaton has few states.

#include "engine/grammar/grammar.h"

#include <algorithm>
#include <bit>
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

void Grammar::rebuild_slots(size_t count) {
  slots_ = std::vector<Expr>(count);
  for (auto index = static_cast<size_t>(Expr::anything) + 1; index < nodes_.size(); ++index) {
    if (nodes_[index].kind != Kind::rule) slot_of(nodes_[index]) = static_cast<Expr>(index);
  }
}

Expr Grammar::intern(Node wanted, bool is_surely_satisfiable) {
  if (2 * nodes_.size() > slots_.size()) rebuild_slots(std::bit_ceil(3 * nodes_.size()));
  spend_a_little();
  Expr& slot = slot_of(wanted);
  if (slot != Expr::nothing) return slot;
  spend(1);
  if (weight() > max_weight_) {
    fail(ErrorKind::unsupported,
         "it is too complex: one token takes its automaton over the limit of ", max_weight_,
         " expressions");
  }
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

Expr Grammar::members(Members members) {
  for (Member& member : members.named) {
    member.text = pruned(member.text);
    if (member.is_required && member.text == Expr::nothing) return Expr::nothing;
  }
  std::erase_if(members.named, [](const Member& member) { return member.text == Expr::nothing; });
  members.other = pruned(members.other);
  if (members.named.empty() && members.other == Expr::nothing) return Expr::nothing;
  const auto list = static_cast<uint32_t>(member_lists_.size());
  member_lists_.push_back(std::move(members));
  return intern({.kind = Kind::members, .low = list, .high = kNoMember}, true);
}

size_t Grammar::bytes() const {
  size_t bytes = nodes_.capacity() * sizeof(Node) + slots_.size() * sizeof(Expr) +
                 edges_.capacity() * sizeof(Edge);
  for (const Members& list : member_lists_)
    bytes += sizeof list + list.named.size() * sizeof(Member);
  return bytes;
}

/// Marks and compacts. An expression's parts come before it, and keep their order.
Expr Grammar::collect_garbage(size_t kept, Expr root) {
  std::vector<Expr> moved(nodes_.size() - kept, Expr::nothing);
  const auto place_of = [&](Expr& expr) -> Expr& {
    return static_cast<size_t>(expr) < kept ? expr : moved[static_cast<size_t>(expr) - kept];
  };
  const auto mark = [&](Expr expr) { place_of(expr) = expr; };
  mark(root);
  for (size_t index = nodes_.size(); index-- > kept;) {
    if (moved[index - kept] == Expr::nothing) continue;
    mark(nodes_[index].left);
    mark(nodes_[index].right);
  }
  size_t size = kept;
  for (size_t index = kept; index < nodes_.size(); ++index) {
    if (moved[index - kept] == Expr::nothing) continue;
    Node& live = nodes_[size] = nodes_[index];
    live.left = place_of(live.left);
    live.right = place_of(live.right);
    moved[index - kept] = static_cast<Expr>(size++);
  }
  nodes_.resize(size);
  nodes_.shrink_to_fit();
  for (Node& live : nodes_) live.first_edge = kNotDerived;
  edges_ = std::vector<Edge>();
  rebuild_slots(std::bit_ceil(2 * size + 1024));
  return place_of(root);
}

Expr Grammar::rule(bool is_nullable) {
  spend(1);
  nodes_.push_back({Kind::rule, is_nullable, Satisfiable::yes});
  return static_cast<Expr>(nodes_.size() - 1);
}

}  // namespace lacuna
