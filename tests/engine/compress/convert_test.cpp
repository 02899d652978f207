#include "engine/compress/convert.h"

#include "engine/compress/random_model.h"
#include "engine/compress/recode.h"
#include "engine/compress/scale_search.h"
#include "formats/tbm/reader.h"
#include "formats/tbm/writer.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

std::vector<float> weights_of(const Tensor& tensor) {
  std::vector<float> weights(tensor.rows * tensor.cols);
  for (size_t row = 0; row < tensor.rows; ++row) {
    decode(tensor, row, 0, tensor.cols, &weights[row * tensor.cols]);
  }
  return weights;
}

Tensor view_floats(const std::vector<float>& weights, size_t cols) {
  return view_tensor({}, weights.size() / cols, cols,
                     reinterpret_cast<const uint8_t*>(weights.data()));
}

TEST(RoundTrip, RandomShapesTypesAndPatternsSurviveEveryFormat) {
  const std::map<Dtype, double> rounding{{Dtype::fp32, 0},
                                         {Dtype::fp16, 1e-3},
                                         {Dtype::bf16, 8e-3},
                                         {Dtype::int8, 0.01},
                                         {Dtype::int4, 0.12}};
  std::mt19937 random = seeded(3);
  const TemporaryFolder folder;
  ThreadPool pool(2);
  for (int round = 0; round < 300; ++round) {
    const auto& [dtype, tolerance] = *std::next(rounding.begin(), round % 5);
    const uint32_t m = round % 7 == 0   ? 0
                       : round % 2 == 0 ? 2U << random() % 5
                                        : 2 + static_cast<uint32_t>(random() % 31);
    const Pattern pattern{m == 0 ? 0 : 1 + static_cast<uint32_t>(random() % (m - 1)), m};
    const size_t cols = (2 + random() % 40) * (round % 3 == 0 ? 1 : std::max(m, 1U));
    std::vector<float> weights = random_floats((2 + random() % 40) * cols, random);
    const PackedTensor packed = recode(view_floats(weights, cols), {dtype, pattern}, pool);
    SCOPED_TRACE(encoding_name(packed.view().encoding) + " from " + pattern_name(pattern));
    for (size_t first = 0; m != 0 && first < weights.size(); first += cols) {
      keep_largest({&weights[first], cols}, pattern);
    }
    const std::vector<float> stored = weights_of(packed.view());
    ASSERT_LE(relative_error(stored, weights), tolerance);

    const int version = 1 + round / 5 % 2;
    const Dtype kept = version == 1 && info(dtype).is_integer ? Dtype::fp32 : dtype;
    const PackedTensor again = recode(packed.view(), {kept, {}, version}, pool);
    TbmWriter writer(folder / "one.tbm", version);
    writer.add_tensor("w", again.view().encoding, again.view().rows, cols, again.bytes());
    writer.finish(Json::Object{});
    ASSERT_EQ(weights_of(read_tbm_file(folder / "one.tbm").tensors.at(0).tensor), stored);
  }
}

TEST(Recode, FindsThePatternInMereZeros) {
  std::mt19937 random = seeded(4);
  ThreadPool pool(1);
  for (const Pattern pattern : {Pattern{2, 4}, Pattern{4, 8}, Pattern{1, 4}, Pattern{8, 16}}) {
    std::vector<float> weights = random_floats(size_t{32} * 64, random);
    keep_largest(weights, pattern);
    EXPECT_EQ(recode(view_floats(weights, 64), {Dtype::fp16}, pool).view().encoding,
              (Encoding{Dtype::fp16, Layout::compact, pattern}));
  }
}

TEST(Recode, RealWidthsGetTheFullCompression) {
  for (const size_t cols : {576U, 960U}) {
    const Encoding encoding = choose_encoding(Dtype::int4, Pattern{2, 4}, cols, 2);
    EXPECT_LT(8.0 * static_cast<double>(section_sizes(encoding, 576, cols).total()) / 576 /
                  static_cast<double>(cols),
              3.31);
  }
}

TEST(Recode, ReportsOverflowAndNan) {
  ThreadPool pool(1);
  const auto refusal = [&](float weight, Dtype dtype) {
    return error_of([&] { recode(view_floats({1e-9F, weight, 1, 1}, 2), {dtype}, pool); });
  };
  EXPECT_THAT(refusal(131072, Dtype::fp16), HasSubstr("overflows fp16"));
  EXPECT_THAT(refusal(NAN, Dtype::int8), HasSubstr("NaN"));
  EXPECT_EQ(refusal(131072, Dtype::bf16), "no error");
}

TEST(ScaleSearch, BeatsTheLargestWeightsScaleAndAgreesWithItsScalarForm) {
  std::mt19937 random = seeded(5);
  const std::vector<float> weights = random_floats(4100, random);
  for (const TileFormat& format : kTileFormats) {
    if (!has_row_scales(format)) continue;
    const Grid grid({format.dtype, Layout::tiled, format.pattern}, weights.size());
    const RowScales scales = search_scales(grid, weights, {});
    EXPECT_EQ(scales.sub_scales, search_scales_scalar(grid, weights, {}).sub_scales);
    std::vector<float> searched;
    std::vector<float> plain;
    for (size_t i = 0; i < weights.size(); ++i) {
      const auto block = std::span(weights)
                             .subspan(i / 32 * 32)
                             .first(std::min<size_t>(32, weights.size() - i / 32 * 32));
      const float step =
          std::ranges::max(block, {}, [](float x) { return std::abs(x); }) / grid.lowest;
      plain.push_back(step * grid.nearest(weights[i] / step));
      searched.push_back(scales.step(i / 32) * grid.nearest(weights[i] / scales.step(i / 32)));
    }
    EXPECT_LT(relative_error(searched, weights), relative_error(plain, weights));
  }
}

TEST(Convert, PrunesOnlyProjections) {
  const TemporaryFolder folder;
  ThreadPool pool(2);
  write_random_model({small_spec()}, folder / "dense.tbm");
  write_model(load_checkpoint(open_source(folder / "dense.tbm")), {},
              {.dtype = Dtype::int4, .sparsity = {2, 4}}, folder / "sparse.tbm", pool);
  const Checkpoint sparse = load_checkpoint(open_source(folder / "sparse.tbm"));
  for (const auto& [spec, tensor, make] : sparse.tensors) {
    EXPECT_EQ(tensor.encoding.pattern.m, spec.role == Role::projection ? 4U : 0U) << spec.name;
    EXPECT_EQ(info(tensor.encoding.dtype).is_integer, spec.role != Role::norm) << spec.name;
  }
}

}  // namespace
}  // namespace lacuna
