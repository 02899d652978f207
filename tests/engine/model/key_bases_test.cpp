#include "engine/compress/convert.h"
#include "engine/compress/random_model.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

/// The same model, with one rotary pair of each key head `factor` times as large, and the queries
/// that meet it as much smaller.
void write_with_outlier_keys(float factor, const fs::path& path) {
  const Checkpoint demo = load_checkpoint(open_source(demo_path()));
  const size_t half = demo.spec.layers[0].find_attention()->head_dim / 2;
  const auto scale = [&](const ModelTensor& one) -> std::optional<PackedTensor> {
    const bool is_key = one.spec.name.ends_with("k_proj.weight");
    if (!is_key && !one.spec.name.ends_with("q_proj.weight")) return std::nullopt;
    const Tensor& tensor = one.tensor;
    std::vector<float> weights(tensor.rows * tensor.cols);
    for (size_t row = 0; row < tensor.rows; ++row) {
      const std::span numbers(&weights[row * tensor.cols], tensor.cols);
      decode(tensor, row, 0, tensor.cols, numbers.data());
      if (row % half != 3) continue;
      for (float& number : numbers) number *= is_key ? factor : 1 / factor;
    }
    return PackedTensor::copy_of(
        view_tensor({}, tensor.rows, tensor.cols, reinterpret_cast<uint8_t*>(weights.data())));
  };
  ThreadPool pool(1);
  write_model(demo, {}, {}, path, pool, {}, scale);
}

TEST(KeyBases, LargeChannelsThatMeetSmallOnesCostNoAccuracy) {
  const TemporaryFolder folder;
  std::vector<Token> tokens(150);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<Token>(300 + i * i % 700);
  const auto error_with = [&](float factor) {
    const fs::path path = folder / "model.tbm";
    write_with_outlier_keys(factor, path);
    return relative_error(logits_of(path, tokens, {.cache_type = KvType::int8}),
                          logits_of(path, tokens));
  };
  EXPECT_LT(error_with(30), 1.5 * error_with(1));
}

/// As in Qwen2's first layer, keys and queries both have biases far over their usual size. A dozen
/// are in the pairs that turn slowest, and one in the fastest.
TEST(KeyBases, HugeBiasesCostNoAccuracy) {
  const TemporaryFolder folder;
  const ModelSpec spec =
      small_spec({{"model_type", "qwen2"}, {"head_dim", 64}, {"rope_theta", 1e6}});
  write_random_model({spec}, folder / "plain.tbm");
  const Checkpoint plain = load_checkpoint(open_source(folder / "plain.tbm"));
  const auto enlarge = [](const ModelTensor& one) -> std::optional<PackedTensor> {
    const bool is_key = one.spec.name.ends_with("k_proj.bias");
    if (!is_key && !one.spec.name.ends_with("q_proj.bias")) return std::nullopt;
    std::vector<float> bias(one.tensor.cols);
    decode(one.tensor, 0, 0, bias.size(), bias.data());
    for (size_t i = 0; i < bias.size(); ++i) {
      if (i % 32 >= 26) bias[i] = (is_key ? 60.0F : 8.0F) * (i % 3 == 0 ? 1.0F : -1.0F);
      if (i % 64 == 0 && is_key) bias[i] = 40;
    }
    return PackedTensor::copy_of(
        view_tensor({}, 1, bias.size(), reinterpret_cast<uint8_t*>(bias.data())));
  };
  ThreadPool pool(1);
  write_model(plain, {}, {}, folder / "biased.tbm", pool, {}, enlarge);
  std::vector<Token> tokens(300);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<Token>(i * i % 97);
  const auto error_of_file = [&](const char* name) {
    return relative_error(
        logits_of(folder / name, tokens, {.context = 300, .cache_type = KvType::int8}),
        logits_of(folder / name, tokens, {.context = 300}));
  };
  EXPECT_LT(error_of_file("biased.tbm"), 2 * error_of_file("plain.tbm"));
}

}  // namespace
}  // namespace lacuna
