#include <cmath>

#include "engine/compress/quick/rotation.h"
#include "engine/compress/quick/round_rotated.h"
#include "engine/compress/recode.h"
#include "engine/model/head_sketch.h"
#include "formats/weights/encoding.h"
#include "formats/weights/half.h"
#include "formats/weights/tiled.h"
#include "kernels/best_logits.h"
#include "tests/kernels/tier_test.h"

namespace lacuna {
namespace {

class Sketches : public TierTest {
 protected:
  static constexpr size_t kRows = 403;

  /// As in a real head, the rows share a large mean, and differ in size.
  std::vector<float> head_like(size_t cols) {
    const std::vector<float> mean = random_floats(cols, random_);
    std::vector<float> weights = random_floats(kRows * cols, random_);
    for (size_t at = 0; at < weights.size(); ++at) {
      const float size = 1 + static_cast<float>(at / cols % 3);
      weights[at] = weights[at] * size * (at % cols == 7 ? 20.0F : 1.0F) + 3 * mean[at % cols];
    }
    return weights;
  }

  /// The bounds for x and for -x give both the estimate and its margin. So each error can be told
  /// in the deviations that the sketch claims for it.
  void expect_honest(const Tensor& head) {
    SCOPED_TRACE(concat(encoding_name(head.encoding), " width ", head.cols));
    std::vector<float> inputs = random_floats(head.cols, random_);
    inputs[3] = 30;
    for (size_t col = 0; col < head.cols; ++col) inputs.push_back(-inputs[col]);
    std::vector<float> exact(kRows);
    reference().multiply_tiles({&head, inputs.data(), nullptr, 1, exact.data(), kRows}, 0, kRows);
    const GuardedBytes bounds(2 * kRows * sizeof(float));
    HeadSketch(head, std::vector<float>(head.cols, 1), backend_)
        .bound(inputs.data(), 2, bounds.floats());

    double squares = 0;
    std::vector<float> estimates;
    for (size_t row = 0; row < kRows; ++row) {
      const float above = bounds.floats()[row];
      const float below = -bounds.floats()[kRows + row];
      ASSERT_GE(above, exact[row]);
      ASSERT_LE(below, exact[row]);
      estimates.push_back((above + below) / 2);
      squares +=
          std::pow((exact[row] - estimates.back()) / (above - below) * 2 * HeadSketch::kMargin, 2);
    }
    // Of 403 normal numbers, that is within 12% of 1. The worst transform stands for all.
    EXPECT_THAT(std::sqrt(squares / kRows), AllOf(testing::Gt(0.6), testing::Lt(1.12)));
    // The best quantizer of 2 bits leaves 0.37, once its bias is taken out.
    EXPECT_LT(relative_error(estimates, exact), 0.45);
  }

  Backend backend_{GetParam().name, 2};
};

TEST_P(Sketches, TheErrorsHaveTheSpreadThatIsClaimed) {
  for (const size_t cols : {172U, 1216U}) {
    const std::vector<float> numbers = head_like(cols);
    const Tensor exact =
        view_tensor({}, kRows, cols, reinterpret_cast<const uint8_t*>(numbers.data()));
    for (const Recoding recoding :
         {Recoding{Dtype::bf16}, {Dtype::int8}, {Dtype::int5}, {Dtype::int8, {2, 4}}}) {
      const PackedTensor packed = recode(exact, recoding, backend_.pool);
      const GuardedBytes bytes(packed.bytes());
      expect_honest(view_tensor(packed.view().encoding, kRows, cols, bytes.data()));
    }
    const Vector energy = column_energy(exact, backend_.pool);
    const Vector factors = choose_factors(Vector::Ones(energy.size()), {&energy, 1}, false);
    for (const Dtype dtype : {Dtype::int8, Dtype::int6, Dtype::int4}) {
      const GuardedBytes bytes(
          round_rotated(exact, dtype, factors, Feedback(rotated::padded_cols(cols)), backend_, {})
              .bytes());
      expect_honest(view_tensor({dtype, Layout::rotated}, kRows, cols, bytes.data()));
    }
  }
}

TEST_P(Sketches, EachOfGgufsTypesIsRead) {
  constexpr size_t kCols = 256;
  for (const TileFormat& format : kTileFormats) {
    if (has_row_scales(format)) continue;
    PackedTensor packed(tiled::encoding_of(format), kRows, kCols);
    for (size_t at = 0; at < kRows * kCols; at += format.scales.span_cols) {
      tiled::RowSpan span{float_to_fp16(0.01F), float_to_fp16(-0.03F), {}, {}, {}};
      for (uint8_t& sub_scale : span.sub_scales)
        sub_scale = static_cast<uint8_t>(1 + random_() % 15);
      for (uint8_t& sub_scale : span.minimum_sub_scales)
        sub_scale = static_cast<uint8_t>(random_() % 16);
      for (uint8_t& code : span.codes) code = static_cast<uint8_t>(random_() % (1U << format.bits));
      packed.tile_row(at / kCols).write_span(at % kCols / format.scales.span_cols, span);
    }
    expect_honest(packed.view());
  }
}

class RowsOfLogits : public TierTest {};

TEST_P(RowsOfLogits, TheBestAreThoseOfASort) {
  for (const size_t size : {1U, 15U, 16U, 1003U}) {
    std::vector<float> logits = random_floats(size, random_);
    // Many are equal, and some are masked.
    for (float& logit : logits) logit = logit < -1.5F ? -HUGE_VALF : std::round(8 * logit);
    std::vector<std::pair<float, int32_t>> sorted;
    for (size_t token = 0; token < size; ++token) {
      if (std::isfinite(logits[token])) sorted.emplace_back(-logits[token], token);
    }
    std::ranges::sort(sorted);
    const GuardedBytes guarded(
        {reinterpret_cast<const uint8_t*>(logits.data()), size * sizeof(float)});
    BestLogits finder(kernels());
    for (const size_t count : {1U, 40U, 2000U}) {
      std::vector<std::pair<float, int32_t>> found;
      for (const auto [value, token] : finder.find({guarded.floats(), size}, count))
        found.emplace_back(-value, token);
      EXPECT_THAT(found, testing::ElementsAreArray(sorted.data(), std::min(count, sorted.size())));
    }
  }
}

TEST_P(RowsOfLogits, TheSumOfExponentialsIsRight) {
  for (const size_t size : {1U, 17U, 50'001U}) {
    std::vector<float> logits = random_floats(size, random_);
    logits[size / 2] = -HUGE_VALF;
    logits[0] = 5;
    double expected = 0;
    for (const float logit : logits) expected += std::exp((double{logit} - 5) * 2);
    const GuardedBytes guarded(
        {reinterpret_cast<const uint8_t*>(logits.data()), size * sizeof(float)});
    EXPECT_NEAR(kernels().sum_exponentials(guarded.floats(), size, 5, 2) / expected, 1, 2e-6);
  }
  const std::vector<float> masked(40, -HUGE_VALF);
  EXPECT_EQ(kernels().sum_exponentials(masked.data(), masked.size(), 0, 1), 0);
}

LACUNA_FOR_EACH_VECTOR_TIER(Sketches);
LACUNA_FOR_EACH_TIER(RowsOfLogits);

}  // namespace
}  // namespace lacuna
