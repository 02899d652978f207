// A recurrent state cannot go back, so a session returns to a snapshot and computes from there.
#include <lacuna/lacuna.hpp>

#include "tests/support/support.h"

namespace lacuna {
namespace {

fs::path family_path(const std::string& name) {
  return source_path("tests/fixtures/families/" + name);
}

class RecurrentLayers : public testing::TestWithParam<const char*> {
 protected:
  static constexpr size_t kVocabulary = 48;

  bool has_right_logits(Session& session) {
    const size_t count = session.info().token_count;
    return std::equal(session.logits(), session.logits() + kVocabulary,
                      &expected_[(count - 1) * kVocabulary]);
  }

  fs::path folder_ = family_path(GetParam());
  Model model_{folder_};
  std::vector<Token> tokens_ = read_tokens(folder_ / "tokens.json");
  std::vector<float> expected_ = logits_of(folder_, tokens_);
};

TEST_P(RecurrentLayers, RewindingAnyDistanceGivesTheSameLogits) {
  Session session(model_);
  for (const int count : {299, 293, 292, 291, 257, 256, 172, 100, 1}) {
    session.feed({tokens_.begin() + static_cast<int>(session.info().token_count), tokens_.end()});
    EXPECT_TRUE(has_right_logits(session)) << count;
    session.rewind(count);
    EXPECT_TRUE(has_right_logits(session)) << count;
  }
}

TEST_P(RecurrentLayers, ASavedSessionGoesOnAndRewindsAlike) {
  for (const int count : {1, 64, 200, 299}) {
    Session original(model_);
    original.feed(tokens_);
    original.rewind(count);
    const std::string state = original.save();
    for (const int back : {0, 1, 9, 150}) {
      Session restored(model_);
      restored.feed({5, 6, 7});
      restored.restore(state);
      EXPECT_TRUE(restored.save() == state) << count;
      restored.rewind(std::max(count - back, 1));
      restored.feed({tokens_[restored.info().token_count]});
      EXPECT_TRUE(has_right_logits(restored)) << count << ' ' << back;
    }
  }
}

TEST_P(RecurrentLayers, ARestoredSessionComputesLittleAfterAShortRewind) {
  Session session(model_);
  session.feed(tokens_);
  const LoadedModel model(open_source(folder_), {}, std::nullopt);
  Instance instance(model, {});
  instance.restore(as_bytes(session.save()));
  EXPECT_EQ(instance.sequence().pending(), 0U);
  instance.sequence().rewind(297);
  EXPECT_LE(instance.sequence().pending(), 5U);
}

TEST_P(RecurrentLayers, APassThatIsStoppedBetweenLayersCostsOnlyThatPass) {
  const LoadedModel model(open_source(folder_), {}, std::nullopt);
  Instance instance(model, {});
  instance.feed(Tokens(tokens_).first(100));
  instance.sequence().append(Tokens(tokens_).subspan(100, 50));
  const Work work{&instance.sequence(), 50, 0};
  int layers = 2;
  EXPECT_FALSE(instance.runner().run({&work, 1}, nullptr, [&layers] { return layers-- > 0; }));
  EXPECT_EQ(instance.sequence().cached(), 100U);
  instance.feed(Tokens(tokens_).subspan(150, 1), 1, instance.logits());
  EXPECT_TRUE(std::equal(instance.logits(), instance.logits() + kVocabulary,
                         &expected_[150 * kVocabulary]));
}

INSTANTIATE_TEST_SUITE_P(Families, RecurrentLayers, testing::Values("qwen3.5", "lfm2", "lfm3"));

TEST(LongRope, TheContextChoosesTheFactorsAndIsTheOriginalOneByDefault) {
  const Model model(family_path("phi4-mini-long"));
  Session brief(model);
  EXPECT_EQ(brief.info().context, 64U);
  SessionOptions options;
  options.context = 300;
  Session lengthy(model, options);
  const std::vector<Token> tokens{1, 5, 9, 30, 2, 17, 40, 3};
  brief.feed(tokens);
  lengthy.feed(tokens);
  const std::vector<float> with_long_factors(lengthy.logits(), lengthy.logits() + 48);
  EXPECT_GT(relative_error({brief.logits(), 48}, with_long_factors), 0.01);

  lengthy.restore(brief.save());
  EXPECT_TRUE(std::ranges::equal(std::span(lengthy.logits(), 48), with_long_factors));
}

}  // namespace
}  // namespace lacuna
