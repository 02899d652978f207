// Dense algebra for compression. Products run on the dispatched kernels, so that they are fast and
// the same to the bit on any number of threads.
#pragma once

#include <Eigen/Core>
#include <optional>
#include <span>

#include "engine/runtime/matmul.h"

namespace lacuna {

using Index = Eigen::Index;
using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::VectorXf;

inline std::span<float> row_of(Matrix& matrix, size_t row) {
  return {&matrix(static_cast<Index>(row), 0), static_cast<size_t>(matrix.cols())};
}

Matrix decode_matrix(const Tensor& tensor);
/// Valid while the matrix keeps its memory.
Tensor view_of(const Matrix& matrix);
Matrix transposed(const Matrix& matrix);

/// Makes a square matrix symmetric. Its squares of side `step` on the diagonal must already be.
void mirror_lower(Matrix& matrix, Index step);

/// a x transpose(b)
Matrix row_products(const Matrix& a, const Matrix& b, Backend& backend);
/// a x transpose(a), in half the time.
Matrix gram(const Matrix& a, Backend& backend);

/// The lower triangular M with transpose(M) x M = inverse(symmetric + ridge x I). Raises the ridge
/// if rounding has made the matrix indefinite.
Matrix inverse_factor(const Matrix& symmetric, float ridge, Backend& backend);
Matrix inverse(const Matrix& symmetric, float ridge, Backend& backend);

}  // namespace lacuna
