#include "engine/compress/calibration/prune.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "formats/weights/pattern.h"

namespace lacuna {
namespace {

// A weak penalty lets the mask move, and a strong one makes it stay.
constexpr float kFirstPenalty = 0.05F;
constexpr float kLastPenalty = 4;
constexpr float kSettlingPenalty = 0.3F;
constexpr int kRounds = 12;
constexpr int kStepsPerRound = 10;

/// Alternates a ridge solve toward `ideal` with a projection. The penalty that ties the two
/// together is constant within a round, since each value costs an inverse.
class Admm {
 public:
  Admm(const Matrix& ideal, const Matrix& start, const InputStatistics& inputs, Backend& backend)
      : inputs_(inputs),
        backend_(backend),
        ideal_(ideal * inputs.spread.asDiagonal()),
        sparse_(start * inputs.spread.asDiagonal()),
        dual_(Matrix::Zero(ideal.rows(), ideal.cols())) {}

  /// `project(row, weights)` zeroes what may not be kept.
  template <class Project>
  void run(float penalty, int steps, const Project& project) {
    const Matrix solver = penalty * inverse(inputs_.correlation, penalty, backend_);
    dual_ *= std::exchange(penalty_, penalty) / penalty;
    Matrix offset = sparse_ - dual_ - ideal_;
    for (int step = 0; step < steps; ++step) {
      const Matrix change = row_products(offset, solver, backend_);
      backend_.pool.for_each(static_cast<size_t>(ideal_.rows()), [&](size_t index) {
        const auto row = static_cast<Index>(index);
        dual_.row(row) += ideal_.row(row) + change.row(row);
        sparse_.row(row) = dual_.row(row);
        project(row, row_of(sparse_, index));
        dual_.row(row) -= sparse_.row(row);
        offset.row(row) = sparse_.row(row) - dual_.row(row) - ideal_.row(row);
      });
    }
  }

  /// Converges on the best weights for the zeros of `mask`.
  void settle(const Matrix& mask) {
    run(kSettlingPenalty, 20, [&mask](Index row, std::span<float> weights) {
      for (Index col = 0; col < mask.cols(); ++col) {
        weights[col] = mask(row, col) != 0 ? weights[col] : 0.0F;
      }
    });
  }

  [[nodiscard]] Matrix result() const {
    return sparse_ * inputs_.spread.cwiseInverse().asDiagonal();
  }

 private:
  const InputStatistics& inputs_;
  Backend& backend_;
  Matrix ideal_;
  Matrix sparse_;
  Matrix dual_;
  float penalty_ = 0;
};

}  // namespace

Matrix prune(const Matrix& ideal, Pattern pattern, const InputStatistics& inputs,
             Backend& backend) {
  Admm admm(ideal, ideal, inputs, backend);
  for (int round = 0; round < kRounds; ++round) {
    const float part = static_cast<float>(round) / (kRounds - 1);
    admm.run(
        kFirstPenalty * std::pow(kLastPenalty / kFirstPenalty, part), kStepsPerRound,
        [pattern](Index /*row*/, std::span<float> weights) { keep_largest(weights, pattern); });
  }
  admm.settle(admm.result());
  return admm.result();
}

Matrix prune_roughly(const Matrix& ideal, Pattern pattern, const InputStatistics& inputs,
                     Backend& backend) {
  Admm admm(ideal, ideal, inputs, backend);
  for (const float penalty : {0.2F, 0.6F, 2.0F}) {
    admm.run(penalty, 8, [pattern](Index /*row*/, std::span<float> weights) {
      keep_largest(weights, pattern);
    });
  }
  return admm.result();
}

Matrix refit(const Matrix& ideal, const Matrix& sparse, const InputStatistics& inputs,
             Backend& backend) {
  Admm admm(ideal, sparse, inputs, backend);
  admm.settle(sparse);
  return admm.result();
}

std::vector<Index> balanced_order(const Matrix& weights, uint32_t m,
                                  const InputStatistics& inputs) {
  const Vector strength = weights.colwise().norm().transpose().cwiseProduct(inputs.spread);
  std::vector<Index> ranking(static_cast<size_t>(weights.cols()));
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::stable_sort(ranking, std::greater(), [&](Index col) { return strength[col]; });
  // Dealt to the groups back and forth. The weakest fill a short last group.
  std::vector<Index> order = ranking;
  const size_t groups = ranking.size() / m;
  for (size_t rank = 0; rank < groups * m; ++rank) {
    const size_t slot = rank / groups;
    const size_t group = slot % 2 == 0 ? rank % groups : groups - 1 - rank % groups;
    order[group * m + slot] = ranking[rank];
  }
  return order;
}

}  // namespace lacuna
