#include "engine/schedule/instance.h"
#include "tests/fuzz/fuzz.h"

void lacuna::fuzz(Bytes input) {
  Source source = open_source(input);
  read_ends(source.archive);
  const LoadedModel model(std::move(source), {}, std::nullopt);
  Instance instance(model, {.context = 4, .threads = 1});
  const std::array<Token, 2> tokens{1, 0};
  instance.feed(tokens, 1, instance.logits());
  instance.feed(Tokens(tokens).first(1), 1, instance.logits());
}
