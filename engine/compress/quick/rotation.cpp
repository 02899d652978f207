#include "engine/compress/quick/rotation.h"

#include <random>

#include "engine/compress/round_rows.h"
#include "formats/weights/codec.h"
#include "formats/weights/hadamard.h"
#include "formats/weights/half.h"
#include "formats/weights/rotated.h"

namespace lacuna {

Vector column_energy(const Tensor& weights, ThreadPool& pool) {
  // The parts do not depend on the threads, so neither does the sum.
  constexpr size_t kParts = 16;
  Matrix sums = Matrix::Zero(kParts, static_cast<Index>(weights.cols));
  const size_t rows = divide_up(weights.rows, kParts);
  pool.for_each(kParts, [&](size_t part) {
    Eigen::RowVectorXf row(weights.cols);
    for (size_t index = part * rows; index < std::min(weights.rows, (part + 1) * rows); ++index) {
      decode(weights, index, 0, weights.cols, row.data());
      if (!std::isfinite(row.sum())) {
        expect_representable(Dtype::fp32, index, {row.data(), weights.cols});
      }
      sums.row(static_cast<Index>(part)) += row.cwiseAbs2();
    }
  });
  return sums.colwise().sum().transpose() / static_cast<float>(weights.rows);
}

Vector choose_factors(const Vector& input_energy, std::span<const Vector> column_energies,
                      bool has_feedback) {
  const auto cols = static_cast<size_t>(input_energy.size());
  Vector columns = Vector::Constant(input_energy.size(), 0.01F);
  for (const Vector& energy : column_energies) {
    if (std::isnormal(energy.mean())) columns += energy / energy.mean();
  }
  // A quarter is best for plain rounding. Feedback itself moves errors away from outlier channels.
  const float power = has_feedback ? 0.1F : 0.25F;
  const float mean_input = input_energy.mean();
  Vector factors(input_energy.size());
  std::mt19937 random(static_cast<uint32_t>(cols));
  rotated::for_each_transform(cols, [&](size_t first, size_t width) {
    for (auto col = static_cast<Index>(first);
         col < static_cast<Index>(std::min(first + width, cols)); ++col) {
      const float size = std::pow(columns[col], 0.5F - power) /
                         std::pow(input_energy[col] / mean_input, power) /
                         std::sqrt(static_cast<float>(width));
      factors[col] = bf16_to_float(float_to_bf16(random() % 2 == 0 ? size : -size));
    }
  });
  return factors;
}

void rotate_weights(Band& band, const Vector& factors) {
  const auto cols = static_cast<size_t>(factors.size());
  rotated::for_each_transform(cols, [&](size_t first, size_t width) {
    for (size_t col = first; col < std::min(first + width, cols); ++col) {
      band[col] *= 1 / (factors[static_cast<Index>(col)] * static_cast<float>(width));
    }
    hadamard(std::span(band).subspan(first, width));
  });
}

void rotate_moments(Matrix& moments, const Vector& factors, size_t first_col) {
  const auto size = static_cast<size_t>(moments.rows());
  const auto cols = static_cast<size_t>(factors.size());
  // The rows of a strip are the lanes of a band. Transposing between the two sides is free, since
  // the result is symmetric.
  Band band(size);
  for (int side = 0; side < 2; ++side) {
    for (Index strip = 0; strip < moments.cols(); strip += kBandRows) {
      for (size_t row = 0; row < size; ++row) {
        const size_t col = first_col + row;
        band[row] = Lanes::Map(&moments(static_cast<Index>(row), strip)) *
                    (col < cols ? factors[static_cast<Index>(col)] : 0);
      }
      rotated::for_each_transform(first_col, size, cols, [&](size_t first, size_t width) {
        hadamard(std::span(band).subspan(first, width));
      });
      for (size_t row = 0; row < size; ++row) {
        Lanes::Map(&moments(static_cast<Index>(row), strip)) = band[row];
      }
    }
    if (side == 0) moments = transposed(moments);
  }
}

}  // namespace lacuna
