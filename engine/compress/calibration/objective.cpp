#include "engine/compress/calibration/objective.h"

#include <algorithm>

#include "formats/base/error.h"

namespace lacuna {
namespace {

/// Of each input's own energy, since a few inputs are thousands of times the rest.
constexpr float kDamping = 0.03F;

// A full correction fits the calibration text better, and other text worse.
constexpr float kCorrectionRidge = 0.07F;
constexpr float kCorrectionShare = 0.7F;

}  // namespace

InputStatistics::InputStatistics(Matrix products) : correlation(std::move(products)) {
  if (!correlation.allFinite()) {
    fail(ErrorKind::numeric,
         "the activations are NaN or infinite; `lacuna verify` checks the file");
  }
  const Vector energy = correlation.diagonal();
  std::vector<float> sorted(energy.begin(), energy.end());
  std::ranges::sort(sorted);
  // An input that is silent in this text may still speak in another.
  const float floor = std::max(0.01F * sorted[sorted.size() / 2], 1e-10F * sorted.back()) + 1e-20F;
  spread = (energy.array() + floor).sqrt();
  correlation.diagonal() = spread.cwiseAbs2();
  correlation =
      spread.cwiseInverse().asDiagonal() * correlation * spread.cwiseInverse().asDiagonal();
  pull = Vector::Constant(energy.size(), 1 + kDamping) - energy.cwiseQuotient(spread.cwiseAbs2());
  correlation.diagonal().array() += kDamping;
}

Matrix InputStatistics::ideal_weights(const Matrix& wanted, const Matrix& original,
                                      Backend& backend) const {
  const Matrix scaled = original * spread.asDiagonal();
  // Solving for the change keeps the rounding errors as small as the change.
  const Matrix shortfall = wanted * spread.cwiseInverse().asDiagonal() +
                           scaled * pull.asDiagonal() - row_products(scaled, correlation, backend);
  const Matrix change =
      row_products(shortfall, inverse(correlation, kCorrectionRidge, backend), backend);
  return original + kCorrectionShare * change * spread.cwiseInverse().asDiagonal();
}

void InputStatistics::reorder(const std::vector<Index>& order) {
  correlation = Matrix(correlation(order, order));
  spread = Vector(spread(order));
  pull = Vector(pull(order));
}

}  // namespace lacuna
