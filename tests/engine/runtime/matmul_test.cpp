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

TEST(Matmul, ASliceOfAFusedTensorGivesItsRowsOfTheWhole) {
  constexpr size_t kRows = 150;
  constexpr size_t kCols = 128;
  std::mt19937 random = seeded(3);
  Backend backend({}, 2);
  Arena arena;
  Matmul matmul(20, kCols, backend, arena);
  const Matrix weights = Matrix::Map(random_floats(kRows * kCols, random).data(), kRows, kCols);
  const PackedTensor rotated =
      round_rotated(view_of(weights), Dtype::int4, Vector::Ones(kCols), Feedback(kCols), backend);
  for (const Tensor& tensor : {view_of(weights), rotated.view()}) {
    const Projection fused{tensor, random_floats(kRows, random)};
    for (const size_t tokens : {1U, 3U, 20U}) {
      const std::vector<float> input = random_floats(tokens * kCols, random);
      std::vector<float> whole(tokens * kRows);
      matmul.multiply(input.data(), tokens, {{fused, whole.data()}});
      for (const auto& [first, rows] : {std::pair(0U, 5U), {5U, 70U}, {64U, 32U}, {75U, 75U}}) {
        std::vector<float> expected;
        for (size_t token = 0; token < tokens; ++token) {
          std::copy_n(&whole[token * kRows + first], rows, std::back_inserter(expected));
        }
        std::vector<float> part(tokens * rows);
        matmul.multiply(input.data(), tokens, {{fused.slice(first, rows), part.data()}});
        EXPECT_EQ(part, expected) << tokens << " tokens, from row " << first;
      }
    }
  }
}

}  // namespace
}  // namespace lacuna
