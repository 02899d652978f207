#include "engine/compress/random_model.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

constexpr uint64_t kMebibyte = 1 << 20;

class Fitting : public testing::Test {
 protected:
  Capacity fit(const InstanceOptions& options, uint64_t mebibytes) {
    return fit_capacity(spec_, wanted_capacity(spec_, false, options), 0, options, backend_,
                        {mebibytes * kMebibyte},
                        [this](const std::string& message) { warning_ = message; });
  }

  /// A token takes 2 x 32 x 32 x 128 x 2 bytes of cache: half a mebibyte.
  ModelSpec spec_ = small_spec({{"num_attention_heads", 32},
                                {"num_key_value_heads", 32},
                                {"head_dim", 128},
                                {"num_hidden_layers", 32},
                                {"max_position_embeddings", 131072}});
  Backend backend_{{}, 1};
  std::string warning_;
};

TEST_F(Fitting, TheDefaultContextIsTheModelsOwnAsFarAsMemoryAllows) {
  EXPECT_EQ(fit({}, 70000).context, 131072U);
  EXPECT_EQ(warning_, "");
  EXPECT_EQ(fit({}, 1024).context, 1792U);
  EXPECT_THAT(warning_, HasSubstr("using a context of 1792"));
  EXPECT_THAT(error_of([&] { fit({.context = 8192}, 1024); }), HasSubstr("1792 would fit"));
  EXPECT_THAT(error_of([&] { fit({}, 10); }), HasSubstr("smaller model"));
}

TEST_F(Fitting, AGivenMemoryCountsIfItIsLessThanIsFree) {
  EXPECT_EQ(fit({.memory = 1000 * kMebibyte}, 70000).context, 1920U);
  EXPECT_THAT(warning_, HasSubstr("of the 1000 MiB of `memory`"));
  EXPECT_EQ(fit({.memory = 70000 * kMebibyte}, 1024).context, 1792U);
}

TEST_F(Fitting, SequencesShareOneBudgetThatHoldsAWholeContext) {
  EXPECT_EQ(fit({.context = 4096, .sequences = 4}, 70000).page_budget, 4 * 2048 * kMebibyte);
  const Capacity tight = fit({.context = 4096, .sequences = 4}, 5000);
  EXPECT_EQ(tight.sequences, 4U);
  EXPECT_THAT(tight.page_budget / kMebibyte, AllOf(testing::Gt(2048U), testing::Lt(4000U)));
  EXPECT_EQ(warning_, "");
}

TEST_F(Fitting, AWindowLayerNeedsOnlyTwoWindowsAndOnePass) {
  for (LayerSpec& layer : spec_.layers) layer.attention().window = 512;
  const uint64_t needed = memory_needed(spec_, {131072, 1, KvType::fp16}, backend_);
  constexpr uint64_t kPositions = 2 * (512 + 128) + 256;
  EXPECT_GT(needed, kPositions / 2 * kMebibyte);
  EXPECT_LT(needed, kPositions / 2 * kMebibyte + 32 * kMebibyte);
}

TEST(Weights, ThatOutgrowTheMemoryGetAWarningWithATypeThatFits) {
  const TemporaryFolder folder;
  write_random_model({small_spec()}, folder / "fp32.tbm");
  std::string warning;
  const LoadedModel model(open_source(folder / "fp32.tbm"),
                          {.warn = [&](const std::string& message) { warning = message; }},
                          std::nullopt);
  check_weights_fit(model, model.bytes_per_token());
  EXPECT_EQ(warning, "");
  for (const auto& [part, advice] : {std::pair(2, "int8"), {4, "int4"}, {20, "a smaller one"}}) {
    check_weights_fit(model, model.bytes_per_token() / part);
    EXPECT_THAT(warning, HasSubstr(advice));
  }
}

}  // namespace
}  // namespace lacuna
