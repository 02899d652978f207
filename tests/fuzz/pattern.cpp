#include "engine/grammar/pattern.h"

#include <cstdlib>

#include "formats/base/utf8.h"
#include "tests/fuzz/grammars.h"

void lacuna::fuzz(Bytes input) {
  if (input.empty()) return;
  Grammar grammar;
  Speller speller(grammar, '"');
  const Expr start = grammar.pruned(compile_pattern(repair_utf8(as_text(input)), speller));
  if (start != Expr::nothing) walk_grammar(grammar, start, input, std::abort);
}
