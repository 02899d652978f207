#include "engine/compress/quick/prune_once.h"
#include "engine/compress/quick/rotation.h"
#include "engine/compress/quick/round_rotated.h"
#include "engine/compress/recode.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

class QuickRounding : public testing::Test {
 protected:
  Matrix normal_matrix(Index rows, Index cols) {
    return Matrix::Map(random_floats(static_cast<size_t>(rows * cols), random_).data(), rows, cols);
  }
  Matrix times(const Matrix& a, const Matrix& b) { return row_products(a, b, backend_); }
  Moments moments_of(const Matrix& inputs, size_t window_cols) {
    Moments moments(static_cast<size_t>(inputs.cols()), window_cols);
    moments.add(inputs.data(), static_cast<size_t>(inputs.rows()), backend_);
    moments.finish(backend_);
    return moments;
  }
  Vector factors_for(const Matrix& weights, const Vector& energy) {
    return choose_factors(energy, std::array{column_energy(view_of(weights), backend_.pool)},
                          false);
  }
  Matrix rounded(const Matrix& weights, Dtype dtype, const Vector& factors,
                 const Feedback& feedback) {
    return decode_matrix(
        round_rotated(view_of(weights), dtype, factors, feedback, backend_).view());
  }
  Matrix rounded(const Matrix& weights, Dtype dtype, const Vector& energy) {
    const Feedback none(rotated::padded_cols(static_cast<size_t>(weights.cols())));
    return rounded(weights, dtype, factors_for(weights, energy), none);
  }
  /// Columns that go together, as real activations do.
  Matrix correlated_inputs(Index cols) {
    return times(normal_matrix(2000, 12), normal_matrix(cols, 12)) + normal_matrix(2000, cols);
  }

  std::mt19937 random_ = seeded(15);
  Backend backend_{{}, 2};
};

TEST_F(QuickRounding, EachWidthHasTheErrorThatPlansExpect) {
  for (const Index cols : {576, 960}) {
    const Matrix weights = normal_matrix(70, cols);
    for (const rotated::Format& format : rotated::kFormats) {
      const Matrix error = rounded(weights, format.dtype, Vector::Ones(cols)) - weights;
      EXPECT_NEAR(error.squaredNorm() / weights.squaredNorm() / format.error, 1, 0.15)
          << format.bits;
    }
  }
}

TEST_F(QuickRounding, OutlierChannelsCostFarLessThanInPlainRounding) {
  const Matrix weights = normal_matrix(40, 256);
  Matrix inputs = normal_matrix(300, 256);
  inputs.middleCols(7, 2) *= 40;
  const Matrix plain = decode_matrix(recode(view_of(weights), {Dtype::int4}, backend_.pool).view());
  const Matrix equalized = rounded(weights, Dtype::int4, moments_of(inputs, 0).energy());
  EXPECT_LT(times(inputs, equalized - weights).norm(), 0.5 * times(inputs, plain - weights).norm());
}

TEST_F(QuickRounding, WindowsHoldTheProductsOfTheirChannels) {
  const Matrix inputs = normal_matrix(300, 600);
  const Moments moments = moments_of(inputs, 512);
  const Matrix products = gram(transposed(inputs), backend_);
  ASSERT_EQ(moments.windows(), 2U);
  EXPECT_TRUE(moments.window(0).isApprox(products.topLeftCorner(512, 512), 1e-5F));
  EXPECT_TRUE(
      moments.window(1).topLeftCorner(88, 88).isApprox(products.bottomRightCorner(88, 88), 1e-5F));
}

TEST_F(QuickRounding, FeedbackLowersTheErrorOfTheOutputs) {
  const Matrix inputs = correlated_inputs(600);
  const Matrix weights = normal_matrix(40, 600);
  const Moments moments = moments_of(inputs, 512);
  const Vector factors = factors_for(weights, moments.energy());
  const Matrix with = rounded(weights, Dtype::int3, factors, {moments, &factors, backend_});
  const Matrix without = rounded(weights, Dtype::int3, moments.energy());
  EXPECT_LT(times(inputs, with - weights).norm(), 0.6 * times(inputs, without - weights).norm());
}

TEST_F(QuickRounding, SilentInputsAndRowsGiveFiniteWeights) {
  Matrix weights = normal_matrix(20, 96);
  weights.row(3).setZero();
  weights.col(5).setZero();
  for (const float value : {0.0F, 1.0F}) {
    const Moments moments = moments_of(Matrix::Constant(3, 96, value), 512);
    const Vector factors = factors_for(weights, moments.energy());
    const Matrix found = rounded(weights, Dtype::int4, factors, {moments, &factors, backend_});
    EXPECT_LT((found - weights).norm(), 0.15 * weights.norm());
    EXPECT_LT(found.row(3).norm(), 1e-20);
  }
}

TEST_F(QuickRounding, PruningBeatsMagnitudeAndObeysThePattern) {
  const Matrix inputs = correlated_inputs(120);
  const Matrix weights = normal_matrix(40, 120);
  const Feedback feedback(moments_of(inputs, 512), nullptr, backend_);
  for (const Pattern pattern : {Pattern{2, 4}, Pattern{3, 5}}) {
    const auto largest = [pattern](Matrix matrix) {
      keep_largest({matrix.data(), static_cast<size_t>(matrix.size())}, pattern);
      return matrix;
    };
    const Matrix pruned = prune_once(view_of(weights), pattern, feedback, backend_);
    EXPECT_TRUE(largest(pruned) == pruned);
    EXPECT_LT(times(inputs, pruned - weights).norm(),
              0.7 * times(inputs, largest(weights) - weights).norm());
  }
}

}  // namespace
}  // namespace lacuna
