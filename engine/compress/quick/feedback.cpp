#include "engine/compress/quick/feedback.h"

#include "engine/compress/quick/rotation.h"
#include "formats/weights/rotated.h"

namespace lacuna {
namespace {

/// Added to each channel's energy, since a short text shows correlations that others lack.
constexpr float kWindowDamping = 0.3F;

}  // namespace

Feedback::Feedback(const Moments& moments, const Vector* factors, Backend& backend) {
  const Vector energy = moments.energy();
  for (size_t index = 0; index < moments.windows(); ++index) {
    Matrix window = moments.window(index);
    const auto first = static_cast<Index>(cols());
    const Index count = std::min(window.rows(), energy.size() - first);
    window.diagonal().head(count) = (1 + kWindowDamping) * energy.segment(first, count);
    window.diagonal().tail(window.rows() - count).setConstant(energy.minCoeff());
    add_window(std::move(window), factors, backend);
  }
}

Feedback::Feedback(const Matrix& moments, const Vector& factors, Backend& backend) {
  const size_t size = rotated::padded_cols(static_cast<size_t>(moments.rows()));
  Matrix padded = Matrix::Zero(static_cast<Index>(size), static_cast<Index>(size));
  padded.topLeftCorner(moments.rows(), moments.cols()) = moments;
  add_window(std::move(padded), &factors, backend);
}

void Feedback::add_window(Matrix moments, const Vector* factors, Backend& backend) {
  if (factors != nullptr) rotate_moments(moments, *factors, cols());
  const Vector spread = moments.diagonal().cwiseSqrt();
  // The factorization wants a diagonal of ones. Padding makes rotated moments singular.
  const Vector inverse_spread = spread.cwiseInverse();
  moments = inverse_spread.asDiagonal() * moments * inverse_spread.asDiagonal();
  const Matrix factor = inverse_factor(moments, 0.01F, backend);
  const Vector pivots = spread.cwiseQuotient(factor.diagonal());
  for (const float pivot : pivots) costs_.push_back(pivot * pivot);
  for (Index first = 0; first < factor.cols(); first += kFeedbackCols) {
    std::vector<float>& carries = blocks_.emplace_back((factor.rows() - first) * kFeedbackCols);
    for (Index from = first; from < factor.rows(); ++from) {
      Lanes::Map(&carries[(from - first) * kFeedbackCols]) =
          -pivots[from] * Lanes::Map(&factor(from, first)) * Lanes::Map(&inverse_spread[first]);
    }
  }
}

void Feedback::sweep(Band& band, const Kernels& kernels,
                     const std::function<void(size_t, BlockFeedback)>& settle) const {
  constexpr size_t kOwn = kFeedbackCols * kFeedbackCols;
  // So many rows of both operands stay in the first-level cache.
  constexpr size_t kRun = 96;
  for (size_t block = blocks_.size(); block-- > 0;) {
    const std::vector<float>& carries = blocks_[block];
    const size_t first = block * kFeedbackCols;
    for (size_t at = kOwn; at < carries.size(); at += kRun * kFeedbackCols) {
      kernels.add_outer_products({&carries[at], band[first + at / kFeedbackCols].data(),
                                  std::min(kRun, (carries.size() - at) / kFeedbackCols),
                                  band[first].data()});
    }
    settle(first, {carries.empty() ? nullptr : carries.data(), &costs_[first]});
  }
}

}  // namespace lacuna
