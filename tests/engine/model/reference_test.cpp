// Whole models against the logits of transformers.
#include "engine/compress/convert.h"
#include "engine/compress/random_model.h"
#include "engine/schedule/scheduler.h"
#include "formats/weights/encoding.h"
#include "tests/kernels/tier_test.h"

namespace lacuna {
namespace {

class Reference : public TierTest {
 protected:
  static InstanceOptions options(size_t threads = 2, size_t context = 0) {
    return {.context = context, .threads = threads, .isa = GetParam().name};
  }

  /// As it stands, and after a lossless conversion.
  static void expect_logits(const fs::path& folder) {
    SCOPED_TRACE(folder.string());
    const double tolerance = folder.filename().string().starts_with("int") ? 0.06 : 0.003;
    const std::vector<Token> tokens = read_tokens(folder / "tokens.json");
    const TemporaryFolder temporary;
    ThreadPool pool(2);
    write_model(load_checkpoint(open_source(folder)), {}, {}, temporary / "packed.tbm", pool);
    for (const fs::path& model : {folder, temporary / "packed.tbm"}) {
      const std::vector<float> batched = logits_of(model, tokens, options(2, tokens.size()));
      EXPECT_LT(relative_error(batched, read_npy(folder / "logits.npy")), tolerance) << model;
      EXPECT_TRUE(batched == logits_of(model, tokens, options(1, tokens.size()), 1)) << model;
    }
  }

  static size_t expect_logits_in_each(const fs::path& parent) {
    size_t count = 0;
    for (const auto& entry : fs::directory_iterator(parent)) {
      expect_logits(entry.path());
      ++count;
    }
    return count;
  }
};

TEST_P(Reference, FilesOfTheSpecificationAndOfItsTools) {
  LACUNA_NEEDS_SHARED_DATA();
  EXPECT_GE(expect_logits_in_each(shared_path("reference/spec")), 11U);
  EXPECT_GE(expect_logits_in_each(shared_path("reference/producer")), 4U);
}

/// Quick enough for an emulator, and still beyond the windows of 24.
TEST_P(Reference, TheFirstTokensOfEveryFamily) {
  constexpr size_t kCount = 40;
  for (const auto& entry : fs::directory_iterator(source_path("tests/fixtures/families"))) {
    const fs::path& folder = entry.path();
    const std::vector<Token> tokens = read_tokens(folder / "tokens.json");
    const Tokens first = Tokens(tokens).first(kCount);
    const std::vector<float> batched = logits_of(folder, first, options(2, tokens.size()));
    const std::vector<float> expected = read_npy(folder / "logits.npy");
    EXPECT_LT(relative_error(batched, std::span(expected).first(batched.size())), 0.003) << folder;
    EXPECT_TRUE(batched == logits_of(folder, first, options(1, tokens.size()), 1)) << folder;
  }
}

TEST_P(Reference, EveryFamilyAtFullLength) {
  EXPECT_GE(expect_logits_in_each(source_path("tests/fixtures/families")), 25U);
}

TEST_P(Reference, StoriesModelWritesItsPublishedText) {
  LACUNA_NEEDS_SHARED_DATA();
  const LoadedModel model(open_source(shared_path("stories260K")), {}, std::nullopt);
  Instance instance(model, options());
  const std::vector<Token> prompt = model.codec().tokenizer().encode("Once upon a time", {});
  std::string text;
  generate(instance, {.prompt = prompt,
                      .codec = &model.codec(),
                      .max_tokens = 160,
                      .on_piece = [&](const auto& piece) {
                        text += piece.text;
                        return true;
                      }});
  EXPECT_EQ(text, read_bytes(shared_path("stories260K/greedy-160.txt")));
}

TEST_P(Reference, LogitsDependOnNeitherBatchesNorThreads) {
  const TemporaryFolder folder;
  std::vector<Token> tokens(270);
  for (Token& token : tokens) token = static_cast<Token>(random_() % 100);
  const ModelSpec spec = small_spec({{"model_type", "qwen2"},
                                     {"use_sliding_window", true},
                                     {"sliding_window", 131},
                                     {"max_window_layers", 1}});
  for (const auto& [dtype, pattern, cache] : {std::tuple(Dtype::int4, Pattern{2, 4}, KvType::fp16),
                                              {Dtype::int8, Pattern{}, KvType::int8}}) {
    write_random_model({spec, dtype, pattern}, folder / "model.tbm");
    const auto logits = [&, type = cache](size_t threads, size_t batch) {
      InstanceOptions settings = options(threads);
      settings.cache_type = type;
      return logits_of(folder / "model.tbm", tokens, settings, batch);
    };
    const std::vector<float> whole = logits(1, SIZE_MAX);
    EXPECT_TRUE(whole == logits(3, 1)) << info(dtype).name;
    EXPECT_TRUE(whole == logits(2, 7)) << info(dtype).name;
    EXPECT_TRUE(whole == logits(5, 67)) << info(dtype).name;
    EXPECT_TRUE(whole == logits(2, SIZE_MAX)) << info(dtype).name;
  }
}

TEST_P(Reference, TheInt8CacheIsNearTheFp16One) {
  const fs::path folder = source_path("tests/fixtures/families/llama2");
  InstanceOptions settings = options();
  settings.cache_type = KvType::int8;
  EXPECT_LT(relative_error(logits_of(folder, read_tokens(folder / "tokens.json"), settings),
                           read_npy(folder / "logits.npy")),
            0.06);
}

LACUNA_FOR_EACH_TIER(Reference);

}  // namespace
}  // namespace lacuna
