#include <lacuna/lacuna.hpp>

#include "tests/support/support.h"

namespace lacuna {
namespace {

class Batching : public testing::Test {
 protected:
  static GenerateOptions sampled(uint64_t seed) {
    GenerateOptions options;
    options.seed = seed;
    options.max_tokens = 25;
    options.stop_strings = {"the king"};
    return options;
  }

  static std::string message_of(const std::exception_ptr& failure) {
    return failure ? error_of([&] { std::rethrow_exception(failure); }) : "";
  }

  Model model_{demo_path()};
  std::vector<lacuna_token> prompt_ = model_.tokenize("And he said unto");
  Batcher batcher_{model_, {}, 3};
};

TEST_F(Batching, MoreRequestsThanPlacesGetASessionsAnswers) {
  std::vector<Answer> answers(7);
  for (size_t seed = 0; seed < answers.size(); ++seed) {
    batcher_.submit(
        prompt_, sampled(seed),
        [&, seed](const Answer& answer, const auto& /*failure*/) { answers[seed] = answer; });
  }
  EXPECT_EQ(batcher_.info().unfinished, 7U);
  while (batcher_.step() != 0) {
  }
  for (size_t seed = 0; seed < answers.size(); ++seed) {
    const Answer alone = Session(model_).generate(prompt_, sampled(seed));
    EXPECT_EQ(answers[seed].text, alone.text);
    EXPECT_EQ(answers[seed].finish, alone.finish);
    EXPECT_EQ(answers[seed].generated_tokens, alone.generated_tokens);
  }
}

TEST_F(Batching, ACallbackMaySubmitButNotStep) {
  std::vector<std::string> events;
  GenerateOptions stepping = sampled(1);
  stepping.receive = [&](const lacuna_piece&) { batcher_.step(); };
  batcher_.submit(prompt_, stepping, [&](const Answer&, const std::exception_ptr& failure) {
    events.push_back(message_of(failure));
    batcher_.submit(prompt_, sampled(2), [&](const Answer&, const std::exception_ptr& next) {
      events.push_back(message_of(next));
    });
  });
  while (batcher_.step() != 0) {
  }
  EXPECT_THAT(events, ElementsAre(HasSubstr("from its own callback"), ""));
}

TEST_F(Batching, ClosingEndsEveryRequestOnce) {
  std::vector<lacuna_finish> endings;
  {
    Batcher batcher(model_, {}, 2);
    for (uint64_t seed = 0; seed < 4; ++seed) {
      batcher.submit(prompt_, sampled(seed), [&](const Answer& answer, const auto& /*failure*/) {
        endings.push_back(answer.finish);
      });
    }
    batcher.step();
  }
  EXPECT_EQ(endings, std::vector(4, LACUNA_FINISH_CANCELLED));
}

TEST_F(Batching, ABadRequestIsRefusedAtOnceAndNeverEnds) {
  const auto refusal = [&](const std::vector<lacuna_token>& prompt) {
    return error_of([&] { batcher_.submit(prompt, {}, [](const auto&, const auto&) { FAIL(); }); });
  };
  EXPECT_THAT(refusal({}), HasSubstr("empty"));
  EXPECT_THAT(refusal({-1}), HasSubstr("token -1"));
  EXPECT_THAT(refusal(std::vector<lacuna_token>(5000, 9)), HasSubstr("5000 tokens"));
  EXPECT_EQ(batcher_.step(), 0U);
  EXPECT_THAT(error_of([&] { Batcher(model_, {}, 129); }), HasSubstr("1 to 128"));
  EXPECT_EQ(lacuna_batcher_step(nullptr, nullptr), LACUNA_INVALID_ARGUMENT);
  EXPECT_EQ(Batcher(model_).info().places, 4U);
}

TEST_F(Batching, TinyContextsFillUpTogether) {
  SessionOptions options;
  options.context = 2;
  Batcher batcher(model_, options, 128);
  size_t generated = 0;
  for (lacuna_token token = 100; token < 300; ++token) {
    batcher.submit(std::vector<lacuna_token>(1 + token % 2, token), sampled(0),
                   [&](const Answer& answer, const auto& /*failure*/) {
                     generated += answer.generated_tokens;
                   });
  }
  while (batcher.step() != 0) {
  }
  EXPECT_EQ(generated, 200U);
}

}  // namespace
}  // namespace lacuna
