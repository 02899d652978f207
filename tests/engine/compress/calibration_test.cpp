#include "engine/compress/calibration/prune.h"
#include "engine/compress/calibration/quantize.h"
#include "engine/compress/calibration/tune.h"
#include "engine/compress/recode.h"
#include "engine/compress/saved_steps.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

class Calibrating : public testing::Test {
 protected:
  Matrix random_matrix(Index rows, Index cols) {
    return Matrix::Map(random_floats(static_cast<size_t>(rows * cols), random_).data(), rows, cols);
  }
  Matrix times(const Matrix& a, const Matrix& b) { return row_products(a, b, backend_); }
  InputStatistics statistics_of(const Matrix& inputs) {
    return InputStatistics(gram(transposed(inputs), backend_));
  }
  /// Columns that go together, as real activations do.
  Matrix correlated_inputs() {
    return times(random_matrix(400, 12), random_matrix(96, 12)) + random_matrix(400, 96);
  }
  static Matrix pruned(Matrix weights) {
    keep_largest({weights.data(), static_cast<size_t>(weights.size())}, {2, 4});
    return weights;
  }

  std::mt19937 random_ = seeded(9);
  Backend backend_{{}, 2};
};

TEST_F(Calibrating, TheInverseIsOne) {
  const Matrix symmetric = gram(random_matrix(203, 500), backend_);
  EXPECT_LT((times(inverse(symmetric, 0, backend_), symmetric) - Matrix::Identity(203, 203)).norm(),
            1e-3);
}

TEST_F(Calibrating, PruningBeatsMagnitudeAndObeysThePattern) {
  const Matrix inputs = correlated_inputs();
  const Matrix weights = random_matrix(20, 96);
  const Matrix fitted = prune(weights, {2, 4}, statistics_of(inputs), backend_);
  EXPECT_TRUE(pruned(fitted) == fitted);
  EXPECT_LT(times(inputs, fitted - weights).norm(),
            0.5 * times(inputs, pruned(weights) - weights).norm());
}

TEST_F(Calibrating, QuantizingBeatsRounding) {
  const Matrix inputs = correlated_inputs();
  for (const Matrix& weights : {random_matrix(20, 96), pruned(random_matrix(20, 96))}) {
    const PackedTensor rounded = recode(view_of(weights), {Dtype::int4}, backend_.pool);
    const Encoding encoding = rounded.view().encoding;
    const PackedTensor fitted =
        quantize(weights, encoding, encoding.pattern.m != 0, statistics_of(inputs), backend_);
    EXPECT_LT(times(inputs, decode_matrix(fitted.view()) - weights).norm(),
              0.7 * times(inputs, decode_matrix(rounded.view()) - weights).norm());
  }
}

TEST_F(Calibrating, TheIdealWeightsUndoMostOfAnEarlierError) {
  const Matrix inputs = random_matrix(400, 16);
  const Matrix weights = random_matrix(8, 16);
  const Matrix halved = inputs / 2;
  const Matrix wanted = times(transposed(times(inputs, weights)), transposed(halved));
  const Matrix ideal = statistics_of(halved).ideal_weights(
      wanted, weights, {.ridge = 0.07F, .share = 0.7F}, backend_);
  // A full correction would double them. It is cut to 0.7, and divided by the ridges' 1.1.
  EXPECT_LT((ideal - (1 + 0.7F / 1.1F) * weights).norm(), 0.03 * weights.norm());
}

TEST_F(Calibrating, SingularStatisticsGiveFiniteWeights) {
  Matrix repeated = Matrix::Ones(3, 96);
  repeated.col(5).setZero();
  for (const Matrix& inputs : {repeated, Matrix(Matrix::Zero(3, 96))}) {
    const Matrix weights = random_matrix(20, 96);
    const InputStatistics statistics = statistics_of(inputs);
    const Matrix fitted = prune(weights, {2, 4}, statistics, backend_);
    const PackedTensor packed =
        quantize(fitted, {Dtype::int8, Layout::tiled, {2, 4}}, true, statistics, backend_);
    EXPECT_LT((decode_matrix(packed.view()) - weights).norm(), weights.norm());
  }
  EXPECT_THAT(error_of([&] { statistics_of(Matrix::Constant(2, 4, NAN)); }), HasSubstr("NaN"));
}

TEST_F(Calibrating, TuningLowersTheErrorAndKeepsTheZeros) {
  const Matrix inputs = random_matrix(4096, 16) / 4;
  std::array<Matrix, 3> weights{random_matrix(32, 16), random_matrix(32, 16),
                                random_matrix(16, 32)};
  const auto outputs = [&] {
    Matrix gate = times(inputs, weights[0]);
    backend_.kernels.activate(Activation::silu, gate.data(), times(inputs, weights[1]).data(),
                              static_cast<size_t>(gate.size()));
    return times(gate, weights[2]);
  };
  const FeedForwardExamples examples{inputs, outputs(), Vector::Ones(4096)};
  for (Matrix& matrix : weights) matrix = pruned(matrix);
  const float before = (outputs() - examples.outputs).norm();
  const Vector narrow = Vector::Ones(16);
  const Vector wide = Vector::Ones(32);
  const std::vector<float> none;
  tune_feed_forward({weights[0], none, narrow}, {weights[1], none, narrow},
                    {weights[2], none, wide}, examples, 8, 0, backend_);
  EXPECT_LT((outputs() - examples.outputs).norm(), 0.95 * before);
  for (const Matrix& matrix : weights) EXPECT_TRUE(pruned(matrix) == matrix);
}

TEST(SavedSteps, HoldTheLongestTextThatCanBeAskedFor) {
  const Chunks chunks((size_t{1} << 22) / 512, std::vector<Token>(512, 7));
  const TemporaryFolder folder;
  ModelSpec spec;
  spec.vocabulary = 8;
  save_chunks(folder / "text", chunks);
  EXPECT_TRUE(read_chunks(folder / "text", spec, 512, chunks.size()) == chunks);
}

}  // namespace
}  // namespace lacuna
