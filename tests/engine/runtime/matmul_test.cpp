#include "engine/runtime/matmul.h"

#include "engine/compress/quick/round_rotated.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

TEST(Matmul, WeightsOfOneInputMayDifferInTheirRotation) {
  constexpr size_t kRows = 40;
  constexpr size_t kCols = 128;
  constexpr size_t kTokens = 3;
  std::mt19937 random = seeded(2);
  Backend backend({}, 2);
  Arena arena;
  Matmul matmul(kTokens, kCols, backend, arena);
  const Matrix weights = Matrix::Map(random_floats(kRows * kCols, random).data(), kRows, kCols);
  const auto with_factor = [&](float factor) {
    return round_rotated(view_of(weights), Dtype::int8, Vector::Constant(kCols, factor),
                         Feedback(kCols), backend);
  };
  const PackedTensor first = with_factor(1);
  const PackedTensor second = with_factor(-4);
  const std::vector<float> input = random_floats(kTokens * kCols, random);
  const auto outputs = [&](const Tensor& a, const Tensor& b) {
    constexpr size_t kEach = kTokens * kRows;
    std::vector<float> all(4 * kEach);
    matmul.multiply(input.data(), kTokens, {{{a}, all.data()}, {{b}, &all[kEach]}});
    matmul.multiply_gated(input.data(), kTokens, Activation::silu, {{a}, &all[2 * kEach]},
                          {{b}, &all[3 * kEach]});
    return all;
  };
  EXPECT_LT(relative_error(outputs(first.view(), second.view()),
                           outputs(view_of(weights), view_of(weights))),
            0.03);
}

}  // namespace
}  // namespace lacuna
