#include "engine/compress/matrix.h"

#include <Eigen/Cholesky>

#include "formats/base/error.h"
#include "formats/weights/codec.h"

namespace lacuna {
namespace {

/// 96 rows of 1,024 floats stay in a second-level cache.
constexpr size_t kPatch = 96;

Matrix patchwise(const Matrix& a, const Matrix& b, bool lower_only, Backend& backend) {
  Matrix result(a.rows(), b.rows());
  const Tensor weights = view_of(b);
  const auto rows = static_cast<size_t>(a.rows());
  const size_t across = divide_up(weights.rows, kPatch);
  backend.pool.for_each(divide_up(rows, kPatch) * across, [&](size_t patch) {
    const size_t row = patch / across * kPatch;
    const size_t col = patch % across * kPatch;
    if (lower_only && col > row) return;
    backend.kernels.multiply_rows({.weights = &weights,
                                   .input = a.data() + row * weights.cols,
                                   .quantized = nullptr,
                                   .tokens = std::min(kPatch, rows - row),
                                   .output = result.data() + row * weights.rows,
                                   .output_stride = weights.rows},
                                  col, std::min(col + kPatch, weights.rows));
  });
  return result;
}

/// By halves, so that nearly all the work is products.
std::optional<Matrix> try_inverse_factor(const Matrix& matrix, Backend& backend) {
  const Index size = matrix.rows();
  if (size <= 64) {
    const Eigen::LLT<Eigen::MatrixXd> cholesky(matrix.cast<double>());
    if (cholesky.info() != Eigen::Success) return std::nullopt;
    return Matrix(cholesky.matrixL().solve(Eigen::MatrixXd::Identity(size, size)).cast<float>());
  }
  const Index head = round_up(size / 2, 16);
  const Index tail = size - head;
  const auto first = try_inverse_factor(matrix.topLeftCorner(head, head), backend);
  if (!first) return std::nullopt;
  const Matrix below = row_products(matrix.bottomLeftCorner(tail, head), *first, backend);
  const auto second =
      try_inverse_factor(matrix.bottomRightCorner(tail, tail) - gram(below, backend), backend);
  if (!second) return std::nullopt;
  Matrix factor = Matrix::Zero(size, size);
  factor.topLeftCorner(head, head) = *first;
  factor.bottomRightCorner(tail, tail) = *second;
  factor.bottomLeftCorner(tail, head) =
      -row_products(*second, row_products(transposed(*first), below, backend), backend);
  return factor;
}

}  // namespace

Matrix decode_matrix(const Tensor& tensor) {
  Matrix matrix(tensor.rows, tensor.cols);
  for (size_t row = 0; row < tensor.rows; ++row) {
    decode(tensor, row, 0, tensor.cols, row_of(matrix, row).data());
  }
  return matrix;
}

Tensor view_of(const Matrix& matrix) {
  return {.encoding = {},
          .rows = static_cast<size_t>(matrix.rows()),
          .cols = static_cast<size_t>(matrix.cols()),
          .values = reinterpret_cast<const uint8_t*>(matrix.data())};
}

Matrix transposed(const Matrix& matrix) {
  constexpr Index kStrip = 16;
  Matrix result(matrix.cols(), matrix.rows());
  for (Index row = 0; row < matrix.rows(); row += kStrip) {
    const Index count = std::min(kStrip, matrix.rows() - row);
    result.middleCols(row, count) = matrix.middleRows(row, count).transpose();
  }
  return result;
}

Matrix row_products(const Matrix& a, const Matrix& b, Backend& backend) {
  return patchwise(a, b, false, backend);
}

void mirror_lower(Matrix& matrix, Index step) {
  for (Index row = step; row < matrix.rows(); row += step) {
    const Index count = std::min(step, matrix.rows() - row);
    matrix.block(0, row, row, count) = matrix.block(row, 0, count, row).transpose();
  }
}

Matrix gram(const Matrix& a, Backend& backend) {
  Matrix result = patchwise(a, a, true, backend);
  mirror_lower(result, kPatch);
  return result;
}

Matrix inverse_factor(const Matrix& symmetric, float ridge, Backend& backend) {
  for (int attempt = 0; attempt < 8; ++attempt) {
    Matrix matrix = symmetric;
    matrix.diagonal().array() += ridge;
    std::optional<Matrix> factor = try_inverse_factor(matrix, backend);
    if (factor && factor->allFinite()) return std::move(*factor);
    ridge = 10 * ridge + 1e-3F;
  }
  fail(ErrorKind::numeric, "the statistics of its inputs are singular or not finite");
}

Matrix inverse(const Matrix& symmetric, float ridge, Backend& backend) {
  return gram(transposed(inverse_factor(symmetric, ridge, backend)), backend);
}

}  // namespace lacuna
