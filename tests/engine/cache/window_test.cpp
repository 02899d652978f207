// A window layer forgets, so what goes back must be computed again.
#include <lacuna/lacuna.hpp>

#include "tests/support/support.h"

namespace lacuna {
namespace {

class Windows : public testing::Test {
 protected:
  static constexpr size_t kVocabulary = 48;

  Windows() {
    std::mt19937 random = seeded(12);
    for (Token& token : tokens_) token = static_cast<Token>(random() % kVocabulary);
    open().feed(tokens_, expected_.data());
  }

  Session open() {
    SessionOptions options;
    options.context = 1024;
    return Session(model_, options);
  }

  bool has_right_logits(Session& session) {
    const size_t count = session.info().token_count;
    return std::equal(session.logits(), session.logits() + kVocabulary,
                      &expected_[(count - 1) * kVocabulary]);
  }

  /// Its second layer has a window of 24.
  Model model_{source_path("tests/fixtures/families/qwen2")};
  std::vector<Token> tokens_ = std::vector<Token>(1000);
  std::vector<float> expected_ = std::vector<float>(1000 * kVocabulary);
};

TEST_F(Windows, TheLastPagesGiveWhatAWholeCacheGives) {
  const LoadedModel model(open_source(source_path("tests/fixtures/families/qwen2")), {},
                          std::nullopt);
  Backend backend({}, 2);
  Arena arena;
  // With one batch as long as the text, no page is dropped.
  Runner runner(model.spec(), model.decoder(), {1000, 1000}, backend, arena);
  PagePool pages;
  Sequence sequence(model.decoder().needs.cache, {KvType::fp16, 1000, 1000}, pages, arena);
  std::vector<float> logits(expected_.size());
  runner.feed(sequence, tokens_, tokens_.size(), logits.data());
  EXPECT_TRUE(logits == expected_);
}

TEST_F(Windows, RewindingAnyDistanceGivesTheSameLogits) {
  // The pages that are left start at 640, and serve the positions from 663 on.
  for (const size_t count : {999U, 744U, 664U, 663U, 662U, 640U, 384U, 1U}) {
    Session session = open();
    session.feed(tokens_);
    session.rewind(count);
    EXPECT_TRUE(has_right_logits(session)) << count;
    session.feed({tokens_[count]});
    EXPECT_TRUE(has_right_logits(session)) << count;
  }
}

TEST_F(Windows, ASavedSessionRewindsAsFar) {
  for (const int count : {24, 384, 385, 662, 663, 664, 999}) {
    for (const int fed : {count, 1000}) {
      Session original = open();
      original.feed({tokens_.begin(), tokens_.begin() + fed});
      original.rewind(count);
      const std::string state = original.save();
      for (const int back : {0, 1, 20, 335, 336, 337, 400}) {
        Session restored = open();
        restored.restore(state);
        EXPECT_TRUE(restored.save() == state) << count;
        restored.rewind(std::max(count - back, 1));
        EXPECT_TRUE(has_right_logits(restored)) << count << ' ' << back;
      }
    }
  }
}

TEST_F(Windows, ASavedSessionHasOnlyTheLastPagesAndNeedsNoComputingAfterAShortRewind) {
  const LoadedModel model(open_source(source_path("tests/fixtures/families/qwen2")), {},
                          std::nullopt);
  Session session = open();
  session.feed(tokens_);
  const std::string state = session.save();
  // Segments of 2 heads x 128 positions x (8 + 16) numbers: 8 of the first layer, 3 of the second.
  EXPECT_EQ(state.size(), 24U + 4 * 1000 + 4 + (8 + 3) * 12288 + 8);
  Instance instance(model, {.context = 1024});
  instance.restore(as_bytes(state));
  instance.sequence().rewind(800);
  EXPECT_EQ(instance.sequence().pending(), 0U);
}

}  // namespace
}  // namespace lacuna
