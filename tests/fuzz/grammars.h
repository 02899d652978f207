#pragma once

#include "engine/grammar/grammar.h"
#include "tests/fuzz/fuzz.h"

namespace lacuna {

/// A text of the grammar, if a walk that the input steers soon ends. `on_dead_end` is called if the
/// walk can neither end nor go on.
template <class OnDeadEnd>
std::optional<std::string> walk_grammar(Grammar& grammar, Expr state, Bytes input,
                                        const OnDeadEnd& on_dead_end) {
  constexpr size_t kLongest = 200;
  std::string text;
  while (text.size() < kLongest) {
    std::vector<Grammar::Edge> edges = grammar.edges(state);
    std::erase_if(edges, [&](const auto& edge) { return !grammar.is_satisfiable(edge.rest); });
    const size_t ways = edges.size() + (grammar.is_nullable(state) ? 1 : 0);
    if (ways == 0) {
      on_dead_end();
      break;
    }
    const size_t way = input[text.size() % input.size()] % ways;
    if (way == edges.size()) return text;
    text += static_cast<char>(edges[way].first);
    state = edges[way].rest;
  }
  return std::nullopt;
}

}  // namespace lacuna
