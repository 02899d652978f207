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
    EXPECT_LT(relative_error(
                  logits_of(entry.path(), tokens, {.isa = "portable", .cache_type = KvType::fp16}),
                  expected),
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

/// What the first release computed with that cache is the reference.
TEST(Releases, ASavedInt8SessionStillRestoresAsEitherType) {
  const std::vector<float> expected = read_npy(fixture("v1-int8.npy"));
  for (const size_t type : {LACUNA_CACHE_INT8, LACUNA_CACHE_FP16}) {
    SessionOptions options;
    options.cache_type = type;
    const Model model(source_path("tests/fixtures/families/mistral"));
    Session restored(model, options);
    restored.restore(read_bytes(fixture("v1-int8.session")));
    Session computed(model, options);
    computed.feed({restored.info().tokens, restored.info().tokens + 20});
    EXPECT_TRUE(std::equal(restored.logits(), restored.logits() + 48, computed.logits()));
    EXPECT_LT(relative_error({restored.logits(), 48}, std::span(expected).last(48)), 0.06);
  }
}

TEST(Releases, SessionsOfAnIntegerModelRestoreUnderTheDefaultCache) {
  const LoadedModel model(open_source(fixture("v2-int8.tbm")), {}, std::nullopt);
  for (const char* name : {"v2-integer-model-fp16.session", "v2-integer-model-int8.session"}) {
    Instance restored(model, {.context = 256});
    ASSERT_EQ(restored.capacity().cache_type, KvType::int8);
    restored.restore(as_bytes(read_bytes(fixture(name))));
    EXPECT_EQ(restored.sequence().cached(), 150U);
    restored.feed(std::vector<Token>{7}, 1, restored.logits());
    const std::vector<float> expected = logits_of(model, restored.sequence().tokens(),
                                                  {.context = 256, .cache_type = KvType::fp16});
    const size_t width = model.spec().vocabulary;
    EXPECT_LT(relative_error({restored.logits(), width}, std::span(expected).last(width)), 0.06);
  }
}

}  // namespace
}  // namespace lacuna
