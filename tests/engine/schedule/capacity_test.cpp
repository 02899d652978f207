#include "engine/compress/random_model.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

constexpr uint64_t kMebibyte = 1 << 20;

class Fitting : public testing::Test {
 protected:
  Capacity fit(const InstanceOptions& options, uint64_t mebibytes) {
    return fit_capacity(spec_, 0, options, backend_, mebibytes * kMebibyte,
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

TEST_F(Fitting, TheDefaultContextFitsTheMemoryAndIsStated) {
  EXPECT_EQ(fit({}, 4096).context, 4096U);
  EXPECT_EQ(warning_, "");
  const Capacity capacity = fit({}, 1024);
  EXPECT_EQ(capacity.context, 1792U);
  EXPECT_THAT(warning_, HasSubstr("using a context of 1792"));
  EXPECT_THAT(error_of([&] { fit({.context = 8192}, 1024); }), HasSubstr("1792 would fit"));
  EXPECT_THAT(error_of([&] { fit({}, 10); }), HasSubstr("smaller model"));
}

TEST_F(Fitting, EveryCacheCounts) {
  EXPECT_EQ(fit({.sequences = 4, .may_have_fewer = true}, 9000).sequences, 4U);
  EXPECT_EQ(fit({.sequences = 4, .may_have_fewer = true}, 5000).sequences, 2U);
  EXPECT_EQ(warning_, "");
  const Capacity insisted = fit({.sequences = 4}, 5000);
  EXPECT_EQ(std::pair(insisted.sequences, insisted.context), (std::pair<size_t, size_t>(4, 2432)));
  EXPECT_THAT(error_of([&] { fit({.context = 4096, .sequences = 4}, 5000); }),
              HasSubstr("each of 4 sequences"));
}

TEST_F(Fitting, AWindowLayerNeedsOnlyItsWindowAndOnePass) {
  for (LayerSpec& layer : spec_.layers) layer.attention().window = 512;
  const uint64_t needed = memory_needed(spec_, {131072, 1, KvType::fp16}, backend_);
  EXPECT_GT(needed, (512 + 256) / 2 * kMebibyte);
  EXPECT_LT(needed, (512 + 256) / 2 * kMebibyte + 32 * kMebibyte);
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
