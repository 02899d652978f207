#include <cstdlib>

#include "engine/grammar/json_grammar.h"
#include "tests/fuzz/grammars.h"

void lacuna::fuzz(Bytes input) {
  const Json json = Json::parse(as_text(input));
  Grammar grammar;
  const Expr start = compile_json(read_schema(JsonField(json), input.size() % 4 != 0), grammar);
  const auto text = walk_grammar(grammar, start, input, std::abort);
  try {
    if (text) std::ignore = Json::parse(*text);
  } catch (const Error& error) {
    // The parser has limits of its own, on depth and on the size of a number.
    if (error.kind() == ErrorKind::malformed && !std::string_view(error.what()).ends_with("\"")) {
      std::abort();
    }
  }
}
