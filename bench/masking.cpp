// masking-bench MODEL [TOKENIZER]: what a schema costs, beside a decode step of the model, in
// turns. Each answer is replayed token by token, with a fresh automaton as in a new request.
#include <cstdio>

#include "engine/schedule/instance.h"
#include "engine/tasks/generate/generation.h"
#include "formats/base/stopwatch.h"

namespace lacuna {
namespace {

struct Case {
  const char* name;
  const char* schema;
  const char* answer;
};

constexpr Case kCases[] = {
    {"Strings, numbers and a list",
     R"({"type": "object", "required": ["title", "year", "rating", "summary", "genres"],
         "properties": {"title": {"type": "string"}, "year": {"type": "integer", "minimum": 1900},
           "rating": {"type": "number", "minimum": 0, "maximum": 10}, "summary": {"type": "string"},
           "genres": {"type": "array", "items": {"enum": ["drama", "comedy", "thriller"]}}}})",
     R"({"title": "The Last Ferry", "year": 1987, "rating": 7.5, "summary": "A retired pilot takes )"
     R"(one more crossing, and finds that the island has been waiting for her.", "genres": )"
     R"(["drama", "thriller"]})"},
    {"Strings with a `maxLength`",
     R"({"type": "array", "items": {"type": "object", "required": ["name", "note"], "properties": {
         "name": {"type": "string", "maxLength": 30},
         "note": {"type": "string", "minLength": 5, "maxLength": 200}}}})",
     R"([{"name": "Maria Okafor", "note": "She prefers a window seat, and asks to be told of any )"
     R"(delay by telephone rather than by mail."}, {"name": "Jun Takeda", "note": "No meal."}])"},
    {"Formats and a pattern",
     R"({"type": "object", "required": ["id", "email", "at", "code"], "properties": {
         "id": {"type": "string", "format": "uuid"}, "email": {"type": "string", "format": "email"},
         "at": {"type": "string", "format": "date-time"},
         "code": {"type": "string", "pattern": "^[A-Z]{3}-\\d{4}$"}}})",
     R"({"id": "3f2a9c1e-7b44-4d0a-9e15-c8a6b1d2f703", "email": "maria.okafor@harbour.org", )"
     R"("at": "2024-02-29T17:45:00Z", "code": "LGS-0420"})"},
    {"Any object", R"({"type": "object"})",
     R"({"city": "Lisbon", "days": [{"high": 21.5, "sky": "clear, with a light wind"}, )"
     R"({"high": 19, "sky": "showers in the afternoon"}], "warning": null})"},
};

template <class Action>
double milliseconds(const Action& action) {
  Stopwatch watch;
  action();
  return 1000 * watch.lap();
}

struct Times {
  double compile = 0;
  double step = 0;
  double mask = 0;  ///< All that a constrained pick takes beyond a free one.
};

Times replay(const Case& given, Instance& instance,
             const std::shared_ptr<const TokenIndex>& index) {
  const TextCodec& codec = instance.model().codec();
  const std::span<const float> logits(instance.logits(), instance.model().spec().vocabulary);
  Times times;
  std::optional<ConstraintState> state;
  times.compile = milliseconds([&] {
    const Json schema = Json::parse(given.schema);
    auto constraint =
        std::make_shared<Constraint>(compile_constraint({false, JsonField(schema)}, codec));
    state.emplace(ConstraintState::Settings{std::move(constraint), index}, codec.tokenizer(),
                  std::vector<Token>(), false);
  });
  Sampler sampler({.temperature = 0.8F, .top_k = 40}, index->size, {});
  instance.sequence().rewind(0);
  const std::vector<Token> tokens = codec.tokenizer().encode(given.answer, {.is_bare = true});
  for (const Token& token : tokens) {
    const double pass = milliseconds([&] { instance.feed({&token, 1}, 1, instance.logits()); });
    const double constrained = milliseconds([&] {
      const TokenSet* allowed = state->token_mask(logits);
      if (!allowed->has(token)) fail(ErrorKind::malformed, given.name, ": the answer does not fit");
      sampler.pick(logits, allowed);
      state->accept(token);
    });
    const double unconstrained = milliseconds([&] { sampler.pick(logits); });
    times.step += (pass + unconstrained) / static_cast<double>(tokens.size());
    times.mask += (constrained - unconstrained) / static_cast<double>(tokens.size());
  }
  return times;
}

void measure(const char* path, const std::optional<std::filesystem::path>& tokenizer) {
  constexpr size_t kRounds = 7;
  const LoadedModel model(open_source(path), {}, tokenizer);
  Instance instance(model, {});
  const size_t count = pickable_tokens(&model.codec(), model.spec().vocabulary);
  std::shared_ptr<const TokenIndex> index;
  const double indexing =
      milliseconds([&] { index = std::make_shared<TokenIndex>(model.codec().tokenizer(), count); });
  std::printf("%zu tokens are indexed once, in %.1f ms\n\n", count, indexing);
  std::puts("| Schema | Compiling, ms | Mask, ms | Step, ms | Added |\n|---|---|---|---|---|");
  for (const Case& given : kCases) {
    std::vector<Times> rounds;
    while (rounds.size() < kRounds) rounds.push_back(replay(given, instance, index));
    std::ranges::sort(rounds, {}, [](const Times& times) { return times.mask / times.step; });
    const auto [compile, step, mask] = rounds[kRounds / 2];
    std::printf("| %s | %.1f | %.2f | %.1f | %.1f%% |\n", given.name, compile, mask, step,
                100 * mask / step);
  }
}

}  // namespace
}  // namespace lacuna

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) return 2;
  lacuna::measure(argv[1], argc == 3 ? std::optional(argv[2]) : std::nullopt);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
