#include "engine/grammar/gbnf.h"

#include "tests/fuzz/grammars.h"

void lacuna::fuzz(Bytes input) {
  Grammar grammar;
  // A rule may have no text at all, so a dead end is no finding.
  walk_grammar(grammar, compile_gbnf(as_text(input), grammar), input, [] {});
}
