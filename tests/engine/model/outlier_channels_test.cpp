#include "engine/compress/convert.h"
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

TEST(OutlierChannels, CostAnInt8CacheNoAccuracy) {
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

}  // namespace
}  // namespace lacuna
