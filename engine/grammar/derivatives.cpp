// Finds what may follow each symbol, for whole ranges of symbols at a time.

#include <algorithm>
#include <unordered_set>

#include "engine/grammar/grammar.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

using Edges = std::vector<Grammar::Edge>;

/// Bounds the stack.
constexpr size_t kMaxDerivingDepth = 400;

void append_edge(Edges& edges, Grammar::Edge edge) {
  if (edge.rest == Expr::nothing || edge.first > edge.last) return;
  if (!edges.empty() && edges.back().rest == edge.rest && edges.back().last + 1 == edge.first) {
    edges.back().last = edge.last;
  } else {
    edges.push_back(edge);
  }
}

}  // namespace

Edges Grammar::edges(Expr expr) {
  if (node(expr).first_edge == kNotDerived) {
    if (++depth_ > kMaxDerivingDepth) {
      fail(ErrorKind::unsupported, "it is too complex: its choices nest over the limit of ",
           kMaxDerivingDepth, " levels");
    }
    const Edges found = derive(expr);
    --depth_;
    spend(found.size());
    node(expr).first_edge = static_cast<uint32_t>(edges_.size());
    node(expr).edge_count = static_cast<uint32_t>(found.size());
    edges_.insert(edges_.end(), found.begin(), found.end());
  }
  spend_a_little();
  spend(node(expr).edge_count / 16);
  const auto known = std::span(edges_).subspan(node(expr).first_edge, node(expr).edge_count);
  return {known.begin(), known.end()};
}

Edges Grammar::derive(Expr expr) {
  const Node top = node(expr);
  Edges found;
  switch (top.kind) {
    case Kind::constant:
      return {};
    case Kind::range:
      return {{top.low, top.high, Expr::empty}};
    case Kind::rule:
      return edges(top.left);
    case Kind::members:
      return edges(next_members(expr));
    case Kind::complement:
      return invert(edges(top.left));
    case Kind::both:
      found = edges(top.left);
      return intersect(found, edges(top.right));
    case Kind::repeat: {
      const uint32_t most = top.high == kUnbounded ? kUnbounded : top.high - 1;
      add_edges(top.left, repeat(top.left, std::max(top.low, 1U) - 1, most), found);
      return found;
    }
    case Kind::sequence:
    case Kind::choice:
      break;
  }
  // A loop, since these chains can be long.
  for (Node link = top; link.kind == top.kind; link = node(expr)) {
    const bool is_choice = top.kind == Kind::choice;
    add_edges(link.left, is_choice ? Expr::empty : link.right, found);
    if (!is_choice && !is_nullable(link.left)) return unite(std::move(found));
    expr = link.right;
  }
  add_edges(expr, Expr::empty, found);
  return unite(std::move(found));
}

/// Each member that may come next, followed by what is left after it.
Expr Grammar::next_members(Expr expr) {
  const Node top = node(expr);
  const Members& list = member_lists_[top.low];
  spend(list.named.size() / 8);
  std::vector<bool> has_come(list.named.size());
  for (Node step = top; step.left != Expr::nothing; step = node(step.left)) {
    if (step.high != kNoMember) has_come[step.high] = true;
  }
  size_t owed = 0;
  for (size_t i = 0; i < list.named.size(); ++i) {
    if (list.named[i].is_required && !has_come[i]) ++owed;
  }
  const auto after = [&](uint32_t member, size_t still_owed) {
    return intern({.kind = Kind::members,
                   .is_nullable = still_owed == 0,
                   .left = expr,
                   .low = top.low,
                   .high = member},
                  true);
  };
  const bool is_first = top.left == Expr::nothing;
  std::vector<Expr> options;
  for (uint32_t i = 0; i < list.named.size(); ++i) {
    const auto [text, is_required] = list.named[i];
    if (has_come[i]) continue;
    options.push_back(sequence(text, after(i, owed - (is_required ? 1 : 0))));
    if (is_required && list.keeps_order) break;
  }
  if (list.other != Expr::nothing && (owed == 0 || !list.keeps_order)) {
    options.push_back(sequence(list.other, is_first ? after(kNoMember, owed) : expr));
  }
  return sequence(is_first ? Expr::empty : list.separator, choice(options));
}

void Grammar::add_edges(Expr head, Expr tail, Edges& found) {
  spend(1);
  for (const auto& [first, last, rest] : edges(head)) {
    found.push_back({first, last, tail == Expr::empty ? rest : push(rest, tail)});
  }
}

Edges Grammar::unite(Edges overlapping) {
  std::ranges::sort(overlapping, {}, &Edge::first);
  Edges united;
  Edges open;  // Those that cover `at`.
  std::vector<Expr> rests;
  Symbol at = 0;
  for (auto next = overlapping.begin(); next != overlapping.end() || !open.empty();) {
    if (open.empty()) at = next->first;
    while (next != overlapping.end() && next->first == at) open.push_back(*next++);
    Symbol last = next == overlapping.end() ? kLastSymbol : next->first - 1;
    rests.clear();
    for (const Edge& edge : open) {
      last = std::min(last, edge.last);
      rests.push_back(edge.rest);
    }
    append_edge(united, {at, last, choice(rests)});
    std::erase_if(open, [last](const Edge& edge) { return edge.last == last; });
    at = last + 1;
  }
  return united;
}

Edges Grammar::intersect(const Edges& left, const Edges& right) {
  Edges common;
  for (auto a = left.begin(), b = right.begin(); a != left.end() && b != right.end();) {
    const Symbol first = std::max(a->first, b->first);
    const Symbol last = std::min(a->last, b->last);
    if (first <= last) append_edge(common, {first, last, both(a->rest, b->rest)});
    ++(a->last == last ? a : b);
  }
  return common;
}

Edges Grammar::invert(const Edges& inner) {
  Edges inverse;
  Symbol at = 0;
  for (const auto& [first, last, rest] : inner) {
    if (at < first) append_edge(inverse, {at, first - 1, Expr::anything});
    append_edge(inverse, {first, last, complement(rest)});
    at = last + 1;
  }
  append_edge(inverse, {at, kLastSymbol, Expr::anything});
  return inverse;
}

bool Grammar::is_satisfiable(Expr expr) {
  const Node top = node(expr);
  if (top.satisfiable != Satisfiable::unknown) return top.satisfiable == Satisfiable::yes;
  // What follows a string is the same for all its states, and need not be searched again.
  const bool result = top.kind == Kind::sequence && is_surely_satisfiable(top.right)
                          ? is_satisfiable(top.left)
                          : search_for_text(expr);
  node(expr).satisfiable = result ? Satisfiable::yes : Satisfiable::no;
  return result;
}

/// Breadth first, since a text is seldom far off. Later searches end where this one has been.
bool Grammar::search_for_text(Expr start) {
  struct Visit {
    Expr expr;
    size_t parent;
  };
  std::vector<Visit> visits{{start, 0}};
  std::unordered_set<Expr> seen{start};
  for (size_t index = 0; index < visits.size(); ++index) {
    spend(1);
    for (const Edge& edge : edges(visits[index].expr)) {
      if (is_surely_satisfiable(edge.rest)) {
        for (size_t at = index; at != 0; at = visits[at].parent) {
          node(visits[at].expr).satisfiable = Satisfiable::yes;
        }
        return true;
      }
      if (node(edge.rest).satisfiable == Satisfiable::unknown && seen.insert(edge.rest).second) {
        visits.push_back({edge.rest, index});
      }
    }
  }
  for (const Visit& visit : visits) node(visit.expr).satisfiable = Satisfiable::no;
  return false;
}

Expr Grammar::after(Expr expr, Symbol symbol) {
  for (const auto& [first, last, rest] : edges(expr)) {
    if (first <= symbol && symbol <= last) return pruned(rest);
  }
  return Expr::nothing;
}

Expr Grammar::after(Expr expr, std::string_view bytes) {
  for (size_t i = 0; i < bytes.size() && expr != Expr::nothing; ++i) {
    expr = after(expr, Symbol{static_cast<uint8_t>(bytes[i])});
  }
  return expr;
}

}  // namespace lacuna
