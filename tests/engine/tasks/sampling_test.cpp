#include <cmath>

#include "engine/tasks/generate/sampler.h"
#include "engine/tasks/generate/text_stream.h"
#include "engine/tasks/speculate/prompt_lookup.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

void expect_shares(const SamplerSettings& settings, const std::vector<float>& expected) {
  const std::vector<float> logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F),
                                  50};
  Sampler sampler(settings, 4, {});
  std::vector<float> shares(logits.size());
  for (int i = 0; i < 20000; ++i) shares[sampler.pick(logits)] += 1 / 20000.0F;
  EXPECT_EQ(shares[4], 0) << "a padding row was picked";
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(shares[i], expected[i], 0.015) << i;
}

TEST(Sampler, FollowsTheDistributionThatEachSettingLeaves) {
  expect_shares({}, {0, 1, 0, 0});
  expect_shares({.temperature = 1}, {0.1F, 0.4F, 0.2F, 0.3F});
  expect_shares({.temperature = 0.5F}, {1 / 30.0F, 16 / 30.0F, 4 / 30.0F, 9 / 30.0F});
  expect_shares({.temperature = 1, .top_k = 2}, {0, 4 / 7.0F, 0, 3 / 7.0F});
  expect_shares({.temperature = 1, .top_p = 0.75F}, {0, 4 / 9.0F, 2 / 9.0F, 3 / 9.0F});
  expect_shares({.temperature = 1, .min_p = 0.6F}, {0, 4 / 7.0F, 0, 3 / 7.0F});
  expect_shares({.temperature = 1e-30F}, {0, 1, 0, 0});
}

TEST(Sampler, PenalizesWhatHasAppeared) {
  const std::vector<float> logits{3, 2, -1};
  const std::vector<Token> prompt{0};
  EXPECT_EQ(Sampler({}, 3, prompt).pick(logits), 0);
  EXPECT_EQ(Sampler({.repetition_penalty = 2}, 3, prompt).pick(logits), 1);
  Sampler sampler({.presence_penalty = 1.5F}, 3, prompt);
  EXPECT_EQ(sampler.pick(logits), 0);
  EXPECT_EQ(sampler.pick(logits), 1);
}

TEST(Sampler, ForgetsWhatHasLeftThePenaltysWindow) {
  const std::vector<float> logits{3, 2.5, 2};
  Sampler sampler({.repetition_penalty = 2, .repetition_window = 2}, 3, std::vector<Token>{0});
  for (const Token token : {1, 2, 0, 1}) EXPECT_EQ(sampler.pick(logits), token);
}

TEST(TextStream, GivesOnlyWholeCharacters) {
  TextStream stream({}, false);
  EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.push("\x98"), "");
  EXPECT_EQ(stream.push("\x80\xF0"), "\xF0\x9F\x98\x80");
  EXPECT_EQ(stream.finish(), "\xEF\xBF\xBD");
}

TEST(TextStream, EndsBeforeAStopStringThatSpansPieces) {
  TextStream stream({"red fox"}, false);
  EXPECT_EQ(stream.push("a red"), "a ");
  EXPECT_EQ(stream.push(" red f"), "red ");
  EXPECT_EQ(stream.push("oxes"), "");
  EXPECT_TRUE(stream.has_stopped());
  EXPECT_EQ(stream.finish(), "");
}

TEST(TextStream, DeliversTheStartOfAStopStringAtTheEnd) {
  TextStream stream({"red fox"}, false);
  EXPECT_EQ(stream.push("red"), "");
  EXPECT_EQ(stream.finish(), "red");
}

TEST(PromptLookup, ProposesWhatFollowedTheSameTokens) {
  const std::vector<Token> history{1, 2, 3, 4, 5, 6, 7, 9, 1, 2, 3, 4};
  EXPECT_THAT(PromptLookup().propose(history, 2), ElementsAre(5, 6));
  EXPECT_TRUE(PromptLookup().propose(Tokens(history).first(9), 2).empty());
}

}  // namespace
}  // namespace lacuna
