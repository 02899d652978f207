#include "engine/model/sequence.h"
#include "tests/fuzz/fuzz.h"

void lacuna::fuzz(Bytes input) {
  Source source = open_source(input);
  read_ends(source.archive);
  const LoadedModel model(std::move(source), {}, std::nullopt);
  Sequence sequence(model, {.context = 4, .threads = 1});
  const std::array<Token, 2> tokens{1, 0};
  sequence.extend(tokens, 1);
  sequence.extend(Tokens(tokens).first(1), 1);
}
