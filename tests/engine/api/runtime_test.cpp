#include <future>

#include <lacuna/lacuna.hpp>

#include "tests/support/support.h"

namespace lacuna {
namespace {

class SharedRuntime : public testing::Test {
 protected:
  static SessionOptions on(const Runtime& runtime) {
    SessionOptions options;
    options.runtime = runtime.handle();
    return options;
  }

  static Runtime runtime_with(uint64_t memory) {
    RuntimeOptions options;
    options.threads = 2;
    options.memory = memory;
    return Runtime(options);
  }

  static std::string answer(Session session, uint64_t seed) {
    GenerateOptions options;
    options.seed = seed;
    options.max_tokens = 40;
    return session.generate_text("And he said", options).text;
  }

  [[nodiscard]] uint64_t bytes_of_one_session() const {
    const Runtime runtime = runtime_with(0);
    const Session session(model_, on(runtime));
    return runtime.info().memory_taken;
  }

  Model model_{demo_path()};
};

TEST_F(SharedRuntime, SessionsOnSeveralThreadsGetTheAnswersThatTheyGetAlone) {
  std::vector<std::future<std::string>> answers;
  {
    const Runtime runtime = runtime_with(0);
    for (uint64_t seed = 0; seed < 4; ++seed) {
      answers.push_back(std::async(std::launch::async, answer, Session(model_, on(runtime)), seed));
    }
  }
  for (size_t seed = 0; seed < answers.size(); ++seed) {
    EXPECT_EQ(answers[seed].get(), answer(Session(model_), seed));
  }
}

TEST_F(SharedRuntime, APieceMayBeAnsweredByAnotherOfItsSessions) {
  const Runtime runtime = runtime_with(0);
  std::string inner;
  GenerateOptions options;
  options.max_tokens = 1;
  options.receive = [&](const lacuna_piece& /*piece*/) {
    inner = answer(Session(model_, on(runtime)), 1);
  };
  Session(model_, on(runtime)).generate_text("And", options);
  EXPECT_EQ(inner, answer(Session(model_), 1));
}

TEST_F(SharedRuntime, WeightsCountOnceForEachModel) {
  const uint64_t one = bytes_of_one_session();
  const Runtime runtime = runtime_with(0);
  const Session first(model_, on(runtime));
  const Session second(model_, on(runtime));
  const uint64_t two = runtime.info().memory_taken;
  EXPECT_LE(two, 2 * one - model_.info().bytes_per_token);
  const Session of_another(Model(demo_path()), on(runtime));
  EXPECT_EQ(runtime.info().memory_taken, two + one);
}

TEST_F(SharedRuntime, ThereIsNoRoomUntilAnotherSessionCloses) {
  const Runtime runtime = runtime_with(bytes_of_one_session() * 3 / 2);
  const Model other(demo_path());
  std::optional<Session> first(std::in_place, model_, on(runtime));
  const SessionOptions options = on(runtime);
  lacuna_session* refused = nullptr;
  EXPECT_EQ(lacuna_session_open(other.handle(), &options, &refused), LACUNA_NO_ROOM);
  first.reset();
  EXPECT_EQ(runtime.info().memory_taken, 0U);
  EXPECT_EQ(answer(Session(other, options), 3), answer(Session(model_), 3));
}

TEST_F(SharedRuntime, BatchersStayWithinItsBudgetAndFinishAll) {
  const auto bytes_of_one = [this] {
    const Runtime runtime = runtime_with(0);
    const Batcher batcher(model_, on(runtime), 8);
    return runtime.info().memory_taken;
  };
  const Model other(demo_path());
  const Runtime runtime = runtime_with(2 * bytes_of_one());
  Batcher batchers[] = {Batcher(model_, on(runtime), 8), Batcher(other, on(runtime), 8)};
  const uint64_t reserved = runtime.info().memory_taken;
  GenerateOptions options;
  options.max_tokens = 10;
  options.temperature = 0;
  size_t ended = 0;
  for (lacuna_token token = 10; token < 22; ++token) {
    const std::vector<lacuna_token> prompt(125, token);
    const std::string alone = Session(model_).generate(prompt, options).text;
    batchers[token % 2].submit(prompt, options,
                               [&, alone](const Answer& got, const auto& /*failure*/) {
                                 EXPECT_EQ(got.text, alone);
                                 ++ended;
                               });
  }
  while (batchers[0].step() + batchers[1].step() != 0) {
    ASSERT_EQ(runtime.info().memory_taken, reserved);
  }
  EXPECT_EQ(ended, 12U);
}

TEST_F(SharedRuntime, ASessionCannotAskForThreadsOfItsOwn) {
  const Runtime runtime = runtime_with(0);
  SessionOptions options = on(runtime);
  options.threads = 1;
  EXPECT_THAT(error_of([&] { Session(model_, options); }), HasSubstr("with a runtime"));
}

}  // namespace
}  // namespace lacuna
