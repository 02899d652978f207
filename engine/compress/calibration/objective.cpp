#include "engine/compress/calibration/objective.h"

#include <algorithm>

#include "engine/compress/quick/moments.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

/// Of each input's own energy, since a few inputs are thousands of times the rest.
constexpr float kDamping = 0.03F;
constexpr float kFeedbackDamping = 0.1F;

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
                                      Correction correction, Backend& backend) const {
  const Matrix scaled = original * spread.asDiagonal();
  // Solving for the change keeps the rounding errors as small as the change.
  const Matrix shortfall = wanted * spread.cwiseInverse().asDiagonal() +
                           scaled * pull.asDiagonal() - row_products(scaled, correlation, backend);
  const Matrix change =
      row_products(shortfall, inverse(correlation, correction.ridge, backend), backend);
  return original + correction.share * change * spread.cwiseInverse().asDiagonal();
}

Matrix InputStatistics::moments() const {
  Matrix moments = spread.asDiagonal() * correlation * spread.asDiagonal();
  moments.diagonal() = (1 + kFeedbackDamping) * with_energy_floor(spread.cwiseAbs2());
  return moments;
}

void InputStatistics::reorder(const std::vector<Index>& order) {
  correlation = Matrix(correlation(order, order));
  spread = Vector(spread(order));
  pull = Vector(pull(order));
}

}  // namespace lacuna
