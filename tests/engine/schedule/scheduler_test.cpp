#include "tests/engine/schedule/scheduling.h"

namespace lacuna {
namespace {

TEST_F(Scheduling, AModelAsItsOwnDraftProposesEvenWhatIsSampled) {
  for (const char* settings : {kWindowModel, kDeltaNetModel}) {
    const std::shared_ptr<const LoadedModel> model = random_draft(settings);
    Instance instance(*model, {.threads = 1, .draft = model});
    Scheduler scheduler(instance);
    Outcome outcome;
    scheduler.submit(recorded({.prompt = extended({}, 30),
                               .codec = nullptr,
                               .max_tokens = 200,
                               .sampler = {.temperature = 1, .repetition_penalty = 1.3F},
                               .speculates = true},
                              outcome));
    while (scheduler.unfinished() != 0) {
      make_drafts_pay(instance);
      scheduler.step();
    }
    EXPECT_GT(outcome.report.value_or(GenerationReport{}).accepted_tokens, 150U);
  }
}

TEST_F(Scheduling, DraftTokensRightOrWrongLeaveARecurrentStateAsItWouldBe) {
  for (const char* settings : {kDeltaNetModel, kConvolutionModel}) {
    // With two tokens, every text repeats itself, and half the draft tokens come true.
    const LoadedModel model = random_model(Dtype::int8, {}, settings, 2);
    Instance shared(model, {.threads = 2, .sequences = 3});
    Scheduler scheduler(shared);
    std::vector<GenerationRequest> requests;
    std::vector<Outcome> outcomes(6);
    for (Outcome& outcome : outcomes) {
      std::vector<Token> prompt(200);
      for (Token& token : prompt) token = static_cast<Token>(below(2));
      requests.push_back({.prompt = prompt,
                          .codec = nullptr,
                          .max_tokens = 80,
                          .sampler = {.temperature = 2, .seed = random_()},
                          .speculates = true});
      scheduler.submit(recorded(requests.back(), outcome));
    }
    while (scheduler.unfinished() != 0) scheduler.step();
    size_t proposed = 0;
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_TRUE(outcomes[i].logits == alone(model, requests[i]).logits) << i << settings;
      proposed += outcomes[i].report.value_or(GenerationReport{}).accepted_tokens;
    }
    EXPECT_GT(proposed, 20U) << settings;
  }
}

TEST_F(Scheduling, AnAnswerKeepsStreamingWhileALongPromptIsRead) {
  Outcome streamed;
  Outcome lengthy;
  Outcome brief;
  scheduler_.submit(recorded({.prompt = {1}, .codec = nullptr}, streamed));
  scheduler_.submit(recorded({.prompt = extended({2}, 900), .codec = nullptr}, lengthy));
  scheduler_.step();
  scheduler_.submit(recorded({.prompt = {3, 4}, .codec = nullptr, .max_tokens = 3}, brief));
  for (int step = 0; step < 3; ++step) scheduler_.step();
  EXPECT_EQ(streamed.tokens.size(), 4U);
  EXPECT_TRUE(brief.report);
  EXPECT_TRUE(lengthy.tokens.empty());
}

TEST_F(Scheduling, ConversationsStayCachedUntilTheyAreTheOldest) {
  const std::vector<Token> system = extended({}, 20);
  const auto conversation = [&](Token mark, size_t length) {
    std::vector<Token> tokens = system;
    tokens.push_back(mark);
    return extended(tokens, length - tokens.size());
  };
  const std::vector<Token> a = conversation(1, 200);
  const std::vector<Token> b = conversation(2, 200);
  const std::vector<Token> c = conversation(3, 40);
  EXPECT_THAT(reuse({a}), ElementsAre(0));
  EXPECT_THAT(reuse({b}), ElementsAre(0));
  EXPECT_THAT(reuse({c}), ElementsAre(0));
  EXPECT_THAT(reuse({a}), ElementsAre(199));
  EXPECT_THAT(reuse({b}), ElementsAre(199));
  EXPECT_THAT(reuse({conversation(4, 40)}), ElementsAre(0));
  EXPECT_THAT(reuse({a, b}), ElementsAre(199, 199));
  EXPECT_THAT(reuse({c}), ElementsAre(0));
  // The newcomer arrives first, and yet does not take the slot of the oldest, which is wanted.
  EXPECT_THAT(reuse({conversation(5, 40), a}), ElementsAre(0, 199));
}

TEST_F(Scheduling, AConversationThatIsEditedAgainAndAgainEvictsNoOther) {
  const std::vector<Token> other = extended({1}, 200);
  std::vector<Token> edited = extended({2}, 200);
  reuse({other, edited});
  for (const size_t changed : {3U, 25U, 10U, 4U, 25U}) {
    edited.resize(edited.size() - changed);
    const size_t kept = edited.size();
    edited = extended(edited, 40);
    EXPECT_EQ(reuse({edited})[0], kept - kept % kReuseBlock);
  }
  EXPECT_THAT(reuse({other}), ElementsAre(200));
}

TEST_F(Scheduling, UnderALongSystemPromptTheOldestStillGoesFirst) {
  const std::vector<Token> system = extended({}, 200);
  const auto question = [&](Token mark) {
    std::vector<Token> tokens = system;
    tokens.insert(tokens.end(), 10, mark);
    return tokens;
  };
  for (const Token mark : {1, 2, 3, 1, 4}) reuse({question(mark)});
  EXPECT_THAT(reuse({question(1), question(3), question(4)}), ElementsAre(209, 209, 209));
}

TEST_F(Scheduling, TheSameOpeningDoesNotReplaceALongAnswer) {
  Outcome story;
  scheduler_.submit(recorded({.prompt = {1, 2, 3}, .codec = nullptr, .max_tokens = 150}, story));
  reuse({});
  story.tokens.insert(story.tokens.begin(), {1, 2, 3});
  EXPECT_THAT(reuse({{1, 2, 3, (story.tokens[3] + 1) % 100}}), ElementsAre(3));
  EXPECT_THAT(reuse({story.tokens}), ElementsAre(152));
}

TEST_F(Scheduling, APromptThatArrivesSeveralTimesIsReadOnce) {
  const std::vector<Token> prompt = extended({}, 700);
  EXPECT_THAT(reuse({prompt, prompt, prompt}), ElementsAre(0, 699, 699));
}

TEST_F(Scheduling, ARecurrentStateIsReusedWhereTextsUsuallyPart) {
  const LoadedModel model = random_model(Dtype::int8, {}, kDeltaNetModel);
  Instance instance(model, {.threads = 2, .sequences = 3});
  Scheduler scheduler(instance, Reuse::anywhere);
  const std::vector<Token> prompt = extended({}, 500);
  const auto parting_at = [&](size_t shared, size_t own) {
    std::vector<Token> tokens(prompt.begin(), prompt.begin() + static_cast<ptrdiff_t>(shared));
    tokens.push_back((prompt[shared] + 1) % 100);
    return extended(tokens, own);
  };
  EXPECT_THAT(reuse_in(scheduler, {prompt, prompt}), ElementsAre(0, testing::Ge(491)));
  EXPECT_GE(reuse_in(scheduler, {parting_at(496, 20)})[0], 492U) << "a chat's next turn";
  EXPECT_GE(reuse_in(scheduler, {parting_at(400, 100)})[0], 372U) << "another question";
  reuse_in(scheduler, {parting_at(202, 300)});
  EXPECT_GE(reuse_in(scheduler, {parting_at(200, 300)})[0], 192U) << "a system prompt";
}

TEST_F(Scheduling, RecurrentPromptsThatArriveTogetherReadTheirCommonStartOnce) {
  const LoadedModel model = random_model(Dtype::int8, {}, kDeltaNetModel);
  Instance instance(model, {.threads = 2, .sequences = 3});
  Scheduler scheduler(instance);
  const std::vector<Token> system = extended({}, 300);
  const std::vector<Token> example = extended(system, 50);
  EXPECT_THAT(
      reuse_in(scheduler, {extended(example, 200), extended(system, 200), extended(example, 200)}),
      ElementsAre(0, testing::Ge(248), testing::Ge(248)));
}

TEST_F(Scheduling, OneFailureLeavesTheOthersAlone) {
  Outcome failing;
  Outcome sound;
  GenerationRequest request = recorded({.prompt = {1}, .codec = nullptr}, failing);
  request.on_piece = [](const GeneratedPiece&) -> bool { throw std::runtime_error("full disk"); };
  scheduler_.submit(request);
  scheduler_.submit(recorded({.prompt = {2}, .codec = nullptr, .max_tokens = 5}, sound));
  while (scheduler_.unfinished() != 0) scheduler_.step();
  const std::exception_ptr failure = failing.report.value_or(GenerationReport{}).failure;
  ASSERT_TRUE(failure);
  EXPECT_EQ(error_of([&] { std::rethrow_exception(failure); }), "full disk");
  EXPECT_EQ(sound.tokens.size(), 5U);
}

}  // namespace
}  // namespace lacuna
