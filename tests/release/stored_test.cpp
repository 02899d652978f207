// What a release wrote must open in every later one. Never regenerate these fixtures; add to them.
#include <lacuna/lacuna.hpp>

#include "tests/support/support.h"

namespace lacuna {
namespace {

fs::path fixture(const std::string& name) { return source_path("tests/fixtures/releases/" + name); }

TEST(Releases, EveryFileStillGivesItsLogits) {
  const std::vector<Token> tokens{1, 5, 9, 30, 2, 17};
  size_t count = 0;
  for (const auto& entry : fs::directory_iterator(fixture(""))) {
    if (entry.path().extension() != ".tbm") continue;
    const bool is_integer = entry.path().filename().string().find("int") != std::string::npos;
    const std::vector<float> expected = read_npy(fs::path(entry.path()).replace_extension(".npy"));
    EXPECT_LT(relative_error(logits_of(entry.path(), tokens, {.isa = "portable"}), expected),
              0.003);
    EXPECT_LT(relative_error(logits_of(entry.path(), tokens), expected), is_integer ? 0.06 : 0.003)
        << entry.path();
    ++count;
  }
  EXPECT_GE(count, 19U);
}

TEST(Releases, AVersion2FileStillHasItsTextCodec) {
  const LoadedModel model(open_source(fixture("v2-bf16-2of4.tbm")), {}, std::nullopt);
  EXPECT_THAT(model.codec().encode_chat(std::vector<ChatMessage>{{"user", "B"}}),
              ElementsAre(0, 1));
  EXPECT_TRUE(model.codec().is_stop_token(2));
}

TEST(Releases, ASavedSessionStillRestores) {
  const LoadedModel model(open_source(fixture("v1.tbm")), {}, std::nullopt);
  Instance instance(model, {});
  const Sequence& sequence = instance.sequence();
  instance.restore(as_bytes(read_bytes(fixture("v1.session"))));
  EXPECT_THAT(std::vector(sequence.tokens().begin(), sequence.tokens().end()),
              ElementsAre(1, 5, 9, 30, 2));
  std::vector<float> logits(model.spec().vocabulary);
  instance.feed(std::vector<Token>{17}, 1, logits.data());
  const std::vector<float> expected = read_npy(fixture("v1.npy"));
  EXPECT_LT(relative_error(logits, std::span(expected).last(logits.size())), 0.003);
}

TEST(Releases, SavedSessionsOfAWindowModelStillRestore) {
  const Model model(source_path("tests/fixtures/families/mistral"));
  for (const char* name : {"v1-window.session", "v2-window.session"}) {
    SessionOptions options;
    options.context = 1024;
    Session restored(model, options);
    Session computed(model, options);
    restored.restore(read_bytes(fixture(name)));
    for (int i = 0; i < 400; ++i) computed.feed({i * i % 47});
    for (const int kept : {400, 200, 3}) {
      restored.rewind(kept);
      computed.rewind(kept);
      EXPECT_LT(relative_error({restored.logits(), 48}, {computed.logits(), 48}), 0.003) << kept;
    }
  }
}

TEST(Releases, SavedSessionsOfEachKindOfPartStillRestore) {
  for (const std::string name : {"v2-lfm2", "v2-qwen3.5", "v3-lfm2", "v3-qwen3.5", "v3-granite"}) {
    const std::string family = name.substr(3);
    const Model model(source_path("tests/fixtures/families/" + family));
    Session restored(model);
    Session computed(model);
    restored.restore(read_bytes(fixture(name + ".session")));
    for (int i = 0; i < 20; ++i) computed.feed({i * i % 47});
    for (Session* session : {&restored, &computed}) session->feed({7});
    EXPECT_LT(relative_error({restored.logits(), 48}, {computed.logits(), 48}), 0.003) << name;
  }
}

/// Today's keys have more bits, so the reference is what the first release computed.
TEST(Releases, ASavedInt8SessionStillRestoresWithEveryNumber) {
  SessionOptions options;
  options.cache_type = LACUNA_CACHE_INT8;
  Session session(Model(source_path("tests/fixtures/families/mistral")), options);
  const std::string stored = read_bytes(fixture("v1-int8.session"));
  session.restore(stored);
  const std::string again = session.save();
  constexpr size_t kCacheStart = 24 + 20 * sizeof(Token);
  constexpr size_t kSegment = high_bytes_offset({KvType::int8, 8});
  for (size_t at = kCacheStart; at + kSegment < stored.size(); at += kSegment) {
    EXPECT_NE(again.find(stored.substr(at, kSegment)), std::string::npos) << at;
  }
  const std::vector<float> expected = read_npy(fixture("v1-int8.npy"));
  EXPECT_LT(relative_error({session.logits(), 48}, std::span(expected).last(48)), 0.003);
}

}  // namespace
}  // namespace lacuna
