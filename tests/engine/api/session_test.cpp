#include <thread>

#include <lacuna/lacuna.hpp>

#include "tests/support/support.h"

namespace lacuna {
namespace {

GenerateOptions greedy(int32_t max_tokens) {
  GenerateOptions options;
  options.temperature = 0;
  options.max_tokens = max_tokens;
  return options;
}

SessionOptions with_context(int32_t context) {
  SessionOptions options;
  options.context = context;
  options.threads = 2;
  return options;
}

class Api : public testing::Test {
 protected:
  std::string fresh_answer(const std::string& prompt, const GenerateOptions& options) {
    return Session(model_).generate_text(prompt, options).text;
  }

  Model model_{demo_path()};
  Session session_{model_, with_context(256)};
};

TEST_F(Api, TheDemoModelWritesEnglish) {
  EXPECT_THAT(fresh_answer("And the LORD said unto", greedy(12)), testing::StartsWith(" Moses,"));
}

TEST_F(Api, AnAnswerDoesNotDependOnWhatCameBefore) {
  GenerateOptions options;
  options.seed = 5;
  options.max_tokens = 30;
  const Answer first = session_.generate_text("And he said unto them", options);
  session_.generate_text("And he said to the king", options);
  const Answer again = session_.generate_text("And he said unto them", options);
  EXPECT_EQ(again.text, first.text);
  EXPECT_GT(again.cached_tokens, 2U);
  options.seed = 6;
  EXPECT_NE(session_.generate_text("And he said unto them", options).text, first.text);
}

TEST_F(Api, PiecesComeWithTheirLogitsUnlessThoseAreSkipped) {
  const auto pieces_with_logits = [this](size_t skips, size_t wants_all) {
    GenerateOptions options = greedy(5);
    options.skip_logits = skips;
    options.wants_all_logits = wants_all;
    int count = 0;
    options.receive = [&count](const lacuna_piece& piece) {
      count += piece.logits != nullptr ? 1 : 0;
    };
    session_.generate_text("And the LORD said unto", options);
    return count;
  };
  EXPECT_EQ(pieces_with_logits(0, 0), 5);
  EXPECT_EQ(pieces_with_logits(1, 0), 0);
  EXPECT_EQ(pieces_with_logits(1, 1), 5);
}

TEST_F(Api, SpeculationLeavesTheTextUnchanged) {
  std::string prompt;
  for (int i = 0; i < 4; ++i)
    prompt += "And the LORD spake unto Moses, saying, Speak unto the children of Israel, ";
  for (const float temperature : {0.0F, 0.5F}) {
    GenerateOptions options = greedy(120);
    options.temperature = temperature;
    options.seed = 1;
    const Answer guessed = session_.generate_text(prompt + "And the LORD spake", options);
    options.speculate = 0;
    EXPECT_EQ(guessed.text, fresh_answer(prompt + "And the LORD spake", options));
    EXPECT_GT(guessed.guessed_tokens, 0U);
  }
}

TEST_F(Api, SaysWhyAnAnswerEnded) {
  EXPECT_EQ(session_.generate_text("And", greedy(3)).finish, LACUNA_FINISH_LENGTH);
  EXPECT_EQ(Session(model_, with_context(8)).generate_text("And", greedy(-1)).finish,
            LACUNA_FINISH_CONTEXT_FULL);
  GenerateOptions options = greedy(50);
  options.stop_strings = {"ses,"};
  const Answer stopped = session_.generate_text("And the LORD said unto", options);
  EXPECT_EQ(stopped.finish, LACUNA_FINISH_STOP);
  EXPECT_EQ(stopped.text, " Mo");
}

TEST_F(Api, CancellingInThePromptLeavesASoundSession) {
  GenerateOptions options = greedy(10);
  int questions = 0;
  options.is_cancelled = [&] { return ++questions > 2; };
  const Answer answer = session_.generate_text("In the beginning", options);
  EXPECT_EQ(answer.finish, LACUNA_FINISH_CANCELLED);
  EXPECT_EQ(answer.generated_tokens, 0U);
  EXPECT_EQ(session_.generate_text("In the beginning", greedy(10)).text,
            fresh_answer("In the beginning", greedy(10)));
}

TEST_F(Api, ACallbackMayThrowButNotUseItsSession) {
  GenerateOptions options = greedy(10);
  options.receive = [&](const lacuna_piece&) { session_.rewind(0); };
  EXPECT_THAT(error_of([&] { session_.generate_text("And", options); }),
              HasSubstr("while it is generating"));
  EXPECT_EQ(session_.generate_text("And", greedy(2)).generated_tokens, 2U);
}

TEST_F(Api, AnOverlongPromptGetsBothCounts) {
  Session small(model_, with_context(32));
  EXPECT_THAT(error_of([&] { small.generate(std::vector<lacuna_token>(40, 9)); }),
              AllOf(HasSubstr("40"), HasSubstr("32")));
}

TEST_F(Api, BadArgumentsGetAStatusAndPrintNothing) {
  testing::internal::CaptureStderr();
  const SessionOptions negative = with_context(-1);
  lacuna_session* session = nullptr;
  lacuna_model* model = nullptr;
  const lacuna_token token = 1 << 20;
  const float* logits = nullptr;
  EXPECT_EQ(lacuna_session_open(model_.handle(), &negative, &session), LACUNA_INVALID_ARGUMENT);
  EXPECT_THAT(lacuna_last_error(), HasSubstr("context"));
  EXPECT_EQ(lacuna_session_open(nullptr, nullptr, &session), LACUNA_INVALID_ARGUMENT);
  EXPECT_EQ(lacuna_model_open(nullptr, nullptr, &model), LACUNA_INVALID_ARGUMENT);
  EXPECT_EQ(lacuna_model_open("missing.tbm", nullptr, &model), LACUNA_IO_ERROR);
  EXPECT_EQ(lacuna_model_open_memory("junk", 4, nullptr, &model), LACUNA_MALFORMED);
  EXPECT_EQ(lacuna_session_feed(session_.handle(), &token, 1, nullptr), LACUNA_INVALID_ARGUMENT);
  EXPECT_EQ(lacuna_session_logits(session_.handle(), &logits), LACUNA_INVALID_ARGUMENT);
  EXPECT_EQ(lacuna_session_rewind(session_.handle(), 1), LACUNA_INVALID_ARGUMENT);
  EXPECT_EQ(lacuna_chat(session_.handle(), nullptr, 1, nullptr, nullptr), LACUNA_INVALID_ARGUMENT);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_F(Api, OptionsMayBeOlderOrNewerThanTheLibrary) {
  struct Newer {
    lacuna_session_options known;
    size_t added;
  } newer{with_context(16), 0};
  newer.known.struct_size = sizeof newer;
  lacuna_session* session = nullptr;
  ASSERT_EQ(lacuna_session_open(model_.handle(), &newer.known, &session), LACUNA_OK);
  lacuna_session_close(session);
  newer.added = 1;
  EXPECT_EQ(lacuna_session_open(model_.handle(), &newer.known, &session), LACUNA_UNSUPPORTED);

  SessionOptions older = with_context(16);
  older.struct_size = offsetof(lacuna_session_options, isa);
  older.isa = "not read";
  EXPECT_EQ(Session(model_, older).info().context, 16U);
}

TEST_F(Api, OpensTheCallersMemoryAtAnyAddressAndOutlivesItsModel) {
  const std::string bytes = 'x' + read_bytes(demo_path());
  Session session(Model(bytes.data() + 1, bytes.size() - 1));
  EXPECT_EQ(session.generate_text("And", greedy(9)).text, fresh_answer("And", greedy(9)));
}

TEST_F(Api, RewindingAndRestoringGiveTheSameLogits) {
  const auto logits = [this](Session& session) {
    const float* first = session.logits();
    return std::vector<float>(first, first + model_.info().vocabulary);
  };
  session_.feed(model_.tokenize("In the beginning God"));
  const std::vector<float> before = logits(session_);
  const size_t count = session_.info().token_count;
  std::string state = session_.save();
  session_.feed({7, 8, 9});
  session_.rewind(count);
  EXPECT_EQ(logits(session_), before);
  EXPECT_TRUE(session_.save() == state);

  Session other(model_);
  other.restore(state);
  EXPECT_EQ(logits(other), before);
  state[state.size() / 2] ^= 1;
  EXPECT_THAT(error_of([&] { other.restore(state); }), HasSubstr("damaged"));
  EXPECT_EQ(logits(other), before);
}

TEST_F(Api, SessionsShareAModelAcrossThreads) {
  const std::string expected =
      Session(Model(demo_path())).chat({{"user", "Who?"}}, greedy(20)).text;
  std::vector<std::string> answers(4);
  std::vector<std::thread> threads;
  threads.reserve(answers.size());
  for (std::string& answer : answers) {
    threads.emplace_back([&] {
      answer = Session(model_).chat({{"user", "Who?"}}, greedy(20)).text;
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(answers, testing::Each(expected));
}

/// LeakSanitizer watches the heap; this watches what it cannot.
TEST(ApiCycles, LeakNoMappingThreadOrDescriptor) {
  // Under Wine, /proc would count Wine's own.
  if (!fs::path("/proc").is_absolute() || !fs::exists("/proc/self/maps"))
    GTEST_SKIP() << "needs /proc";
  const auto cycle = [] {
    GenerateOptions options = greedy(50);
    int pieces = 0;
    options.receive = [&](const lacuna_piece&) { ++pieces; };
    options.is_cancelled = [&] { return pieces == 2; };
    ASSERT_EQ(Session(Model(demo_path()), with_context(64)).generate_text("And", options).finish,
              LACUNA_FINISH_CANCELLED);
  };
  const auto count = [](const char* folder) {
    return std::distance(fs::directory_iterator(folder), {});
  };
  const auto mappings = [] { return std::ranges::count(read_bytes("/proc/self/maps"), '\n'); };
  cycle();
  const auto descriptors = count("/proc/self/fd");
  const auto threads = count("/proc/self/task");
  const auto before = mappings();
  for (int i = 0; i < 1000; ++i) cycle();
  EXPECT_EQ(count("/proc/self/fd"), descriptors);
  // A joined thread may still be listed, and the allocator keeps some mappings.
  EXPECT_LE(count("/proc/self/task"), threads + 1);
  EXPECT_LT(mappings(), before + 100);
}

}  // namespace
}  // namespace lacuna
