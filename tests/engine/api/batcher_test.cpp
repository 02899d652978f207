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
  using Endings = std::vector<lacuna_finish>;
  Endings endings;
  lacuna_generate_options options = LACUNA_GENERATE_OPTIONS_INIT;
  options.temperature = 0;
  options.user_data = &endings;
  lacuna_batcher* batcher = nullptr;
  ASSERT_EQ(lacuna_batcher_open(model_.handle(), nullptr, 2, &batcher), LACUNA_OK);
  for (int i = 0; i < 4; ++i) {
    lacuna_batcher_submit(batcher, prompt_.data(), prompt_.size(), &options,
                          [](void* data, lacuna_status /*status*/, const lacuna_result* result) {
                            static_cast<Endings*>(data)->push_back(result->finish);
                          });
  }
  lacuna_batcher_step(batcher, nullptr);
  lacuna_batcher_close(batcher);
  EXPECT_EQ(endings, Endings(4, LACUNA_FINISH_CANCELLED));
}

TEST_F(Batching, ADestructorCallsNothingBackButFreesIt) {
  const auto calls = std::make_shared<int>(0);
  Batcher(model_).submit(prompt_, {}, [calls](const auto&, const auto&) { ++*calls; });
  EXPECT_EQ(*calls, 0);
  EXPECT_EQ(calls.use_count(), 1);
}

TEST_F(Batching, WhatTheLastCallbackThrowsComesOutOfStep) {
  GenerateOptions options;
  options.max_tokens = 1;
  bool has_ended = false;
  batcher_.submit(prompt_, options,
                  [](const auto&, const auto&) { throw std::range_error("mine"); });
  batcher_.submit(prompt_, options, [&](const auto&, const auto&) { has_ended = true; });
  EXPECT_THROW(batcher_.step(), std::range_error);
  EXPECT_TRUE(has_ended);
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
