#include "engine/compress/calibration/tune.h"

#include <cmath>
#include <numeric>

#include "engine/compress/shuffle.h"

namespace lacuna {
namespace {

constexpr size_t kBatch = 256;
constexpr float kPeakRate = 0.02F;
constexpr float kMomentum = 0.9F;
constexpr float kEnergyMemory = 0.99F;

class Learner {
 public:
  Learner(TunedProjection projection, Backend& backend)
      : weights(projection.weights),
        start_(projection),
        backend_(backend),
        mean_(Matrix::Zero(weights.rows(), weights.cols())),
        energy_(mean_),
        row_size_((weights * projection.input_spread.asDiagonal()).rowwise().norm() /
                  std::sqrt(static_cast<float>(weights.cols()))) {}

  [[nodiscard]] Matrix apply(const Matrix& inputs) const {
    Matrix outputs = row_products(inputs, weights, backend_);
    if (start_.bias.empty()) return outputs;
    outputs.rowwise() += Eigen::RowVectorXf::Map(start_.bias.data(), outputs.cols());
    return outputs;
  }

  /// `inputs` has a column for each token. A step changes a row's output by the same part of its
  /// size through every input, however strong.
  void learn(const Matrix& inputs, const Matrix& output_gradient, float rate) {
    const Matrix gradient = row_products(transposed(output_gradient), inputs, backend_);
    const auto steps = static_cast<float>(++steps_);
    rate *= std::sqrt(1 - std::pow(kEnergyMemory, steps)) / (1 - std::pow(kMomentum, steps));
    backend_.pool.for_each(static_cast<size_t>(weights.rows()), [&](size_t index) {
      const auto row = static_cast<Index>(index);
      mean_.row(row) += (1 - kMomentum) * (gradient.row(row) - mean_.row(row));
      energy_.row(row) += (1 - kEnergyMemory) * (gradient.row(row).cwiseAbs2() - energy_.row(row));
      const auto direction = mean_.row(row).array() / ((energy_.row(row).array() + 1e-30F).sqrt() *
                                                       start_.input_spread.transpose().array());
      const auto is_kept = (start_.weights.row(row).array().abs() * 1e30F).min(1.0F);
      weights.row(row).array() -= rate * row_size_[row] * direction * is_kept;
    });
  }

  void commit() { start_.weights = weights; }

  Matrix weights;

 private:
  TunedProjection start_;
  Backend& backend_;
  Matrix mean_;
  Matrix energy_;
  Vector row_size_;
  size_t steps_ = 0;
};

class Network {
 public:
  Network(TunedProjection gate, TunedProjection up, TunedProjection down,
          const FeedForwardExamples& examples, Backend& backend)
      : gate_(gate, backend),
        up_(up, backend),
        down_(down, backend),
        examples_(examples),
        backend_(backend) {}

  /// The squared error on some tokens, and then a step of learning unless `rate` is 0.
  double visit(const std::vector<Index>& tokens, float rate) {
    const Matrix inputs = examples_.inputs(tokens, Eigen::indexing::all);
    const Vector emphasis = examples_.emphasis(tokens);
    Matrix gate = gate_.apply(inputs);
    Matrix up = up_.apply(inputs);
    Matrix hidden(gate.rows(), gate.cols());
    // Leaves in `gate` and `up` the derivative of `hidden` by each.
    backend_.pool.for_each(tokens.size(), [&](size_t index) {
      const auto row = static_cast<Index>(index);
      // By differences, so that this needs to know nothing of the model's activation.
      constexpr float kNudge = 1.0F / 64;
      const auto activate = [&](float nudge) {
        Vector values = gate.row(row).array() + nudge;
        backend_.kernels.activate(examples_.activation, values.data(), nullptr,
                                  static_cast<size_t>(values.size()));
        return values;
      };
      const Vector active = activate(0);
      const Vector slope = (activate(kNudge) - activate(-kNudge)) / (2 * kNudge);
      hidden.row(row) = up.row(row).cwiseProduct(active.transpose());
      gate.row(row) = up.row(row).cwiseProduct(slope.transpose());
      up.row(row) = active;
    });
    Matrix error = emphasis.asDiagonal() *
                   (down_.apply(hidden) - examples_.outputs(tokens, Eigen::indexing::all));
    const double loss = error.squaredNorm();
    if (rate == 0) return loss;

    error = emphasis.asDiagonal() * error;
    const Matrix hidden_gradient = row_products(error, transposed(down_.weights), backend_);
    const Matrix columns = transposed(inputs);
    down_.learn(transposed(hidden), error, rate);
    gate_.learn(columns, hidden_gradient.cwiseProduct(gate), rate);
    up_.learn(columns, hidden_gradient.cwiseProduct(up), rate);
    return loss;
  }

  void commit() {
    for (Learner* learner : {&gate_, &up_, &down_}) learner->commit();
  }

 private:
  Learner gate_, up_, down_;
  const FeedForwardExamples& examples_;
  Backend& backend_;
};

}  // namespace

void tune_feed_forward(TunedProjection gate, TunedProjection up, TunedProjection down,
                       const FeedForwardExamples& examples, size_t epochs, uint64_t seed,
                       Backend& backend) {
  std::mt19937_64 random(seed);
  std::vector<Index> tokens(static_cast<size_t>(examples.inputs.rows()));
  std::iota(tokens.begin(), tokens.end(), 0);
  shuffle(tokens, random);
  const auto judges = static_cast<Index>(std::min<size_t>(tokens.size() / 8, 1024));
  const std::vector<Index> held_back(tokens.end() - judges, tokens.end());
  tokens.resize(tokens.size() - held_back.size());
  const size_t batches = tokens.size() / kBatch;
  if (batches * epochs == 0) return;

  Network network(gate, up, down, examples, backend);
  const double before = network.visit(held_back, 0);
  for (size_t step = 0; step < batches * epochs; ++step) {
    if (step % batches == 0) shuffle(tokens, random);
    const Index* batch = &tokens[step % batches * kBatch];
    const float left = 1 - static_cast<float>(step) / static_cast<float>(batches * epochs);
    const float warmth = std::min(static_cast<float>(step + 1) / 16, 1.0F);
    network.visit({batch, batch + kBatch}, kPeakRate * warmth * left);
  }
  if (network.visit(held_back, 0) < before) network.commit();
}

}  // namespace lacuna
