#include "engine/compress/quick/moments.h"

#include <algorithm>

#include "engine/compress/quick/band.h"
#include "formats/base/error.h"
#include "formats/weights/rotated.h"

namespace lacuna {
namespace {

/// So many tokens share the reading and writing of the sums.
constexpr size_t kWaitingTokens = 128;
constexpr size_t kSquare = kOuterSize * kOuterSize;
/// Both are in medians, of the tokens' and of the channels' energies.
constexpr float kLargestOutlier = 100;
constexpr float kEnergyFloor = 0.5F;

constexpr size_t triangle(size_t side) { return side * (side + 1) / 2; }

}  // namespace

Vector with_energy_floor(const Vector& energy) {
  std::vector<float> sorted(energy.begin(), energy.end());
  std::ranges::sort(sorted);
  const float floor = std::max(kEnergyFloor * sorted[sorted.size() / 2], 1e-8F * sorted.back());
  return energy.array() + (floor + 1e-20F);
}

Moments::Moments(size_t cols, size_t window_cols)
    : cols_(cols),
      padded_cols_(rotated::padded_cols(cols)),
      window_cols_(window_cols),
      sums_(static_cast<size_t>(count(cols, window_cols))) {}

uint64_t Moments::count(size_t cols, size_t window_cols) {
  const size_t padded = rotated::padded_cols(cols);
  if (window_cols == 0) return padded;
  const uint64_t squares = uint64_t{padded / window_cols} * triangle(window_cols / kOuterSize) +
                           triangle(padded % window_cols / kOuterSize);
  return padded + squares * kSquare;
}

uint64_t Moments::bytes_while_adding(size_t cols, size_t window_cols) {
  return (count(cols, window_cols) + kWaitingTokens * rotated::padded_cols(cols)) * sizeof(float);
}

size_t Moments::square_offset(size_t strip, size_t other_strip) const {
  const size_t side = window_cols_ / kOuterSize;
  const size_t square = strip / side * triangle(side) + triangle(strip % side) + other_strip % side;
  return padded_cols_ + square * kSquare;
}

void Moments::add(const float* input, size_t tokens, Backend& backend) {
  waiting_.resize(kWaitingTokens * padded_cols_);
  for (size_t token = 0; token < tokens; ++token, input += cols_) {
    for (size_t first = 0; first < cols_; first += kOuterSize) {
      std::copy_n(input + first, std::min(kOuterSize, cols_ - first),
                  &waiting_[first * kWaitingTokens + token_energies_.size() * kOuterSize]);
    }
    token_energies_.push_back(Vector::Map(input, static_cast<Index>(cols_)).squaredNorm());
    if (token_energies_.size() == kWaitingTokens) add_waiting(backend);
  }
}

void Moments::finish(Backend& backend) {
  if (!token_energies_.empty()) add_waiting(backend);
  waiting_ = std::vector<float>();
}

/// A text's first token can be a million times as large as the others. It must count, since it has
/// channels of its own, but its error matters only in relation to its size.
void Moments::tame_outlier_tokens() {
  if (!std::ranges::all_of(token_energies_, [](float energy) { return energy < 1e30F; })) {
    fail(ErrorKind::numeric, "the model's activations are NaN or overflow");
  }
  std::vector<float> sorted = token_energies_;
  std::ranges::sort(sorted);
  const float most = kLargestOutlier * sorted[sorted.size() / 2];
  for (size_t token = 0; token < token_energies_.size(); ++token) {
    if (token_energies_[token] <= most || most == 0) continue;
    for (size_t first = 0; first < padded_cols_; first += kOuterSize) {
      Lanes::Map(&waiting_[first * kWaitingTokens + token * kOuterSize]) *=
          std::sqrt(most / token_energies_[token]);
    }
  }
}

void Moments::add_waiting(Backend& backend) {
  tame_outlier_tokens();
  const size_t tokens = token_energies_.size();
  const auto strip_at = [this](size_t strip) {
    return &waiting_[strip * kOuterSize * kWaitingTokens];
  };
  backend.pool.for_each(padded_cols_ / kOuterSize, [&](size_t strip) {
    for (size_t token = 0; token < tokens; ++token) {
      Lanes::Map(&sums_[strip * kOuterSize]) +=
          Lanes::Map(strip_at(strip) + token * kOuterSize).square();
    }
    if (window_cols_ == 0) return;
    for (size_t other = strip - strip % (window_cols_ / kOuterSize); other <= strip; ++other) {
      backend.kernels.add_outer_products(
          {strip_at(strip), strip_at(other), tokens, &sums_[square_offset(strip, other)]});
    }
  });
  token_energies_.clear();
}

Vector Moments::energy() const {
  return with_energy_floor(Vector::Map(sums_.data(), static_cast<Index>(cols_)));
}

size_t Moments::windows() const {
  return window_cols_ == 0 ? 0 : divide_up(padded_cols_, window_cols_);
}

Matrix Moments::window(size_t index) const {
  const size_t first = index * window_cols_;
  const size_t size = std::min(window_cols_, padded_cols_ - first);
  Matrix matrix(size, size);
  for (size_t row = 0; row < size; ++row) {
    for (size_t col = 0; col <= row; col += kOuterSize) {
      const size_t square = square_offset((first + row) / kOuterSize, (first + col) / kOuterSize);
      std::copy_n(&sums_[square + row % kOuterSize * kOuterSize], kOuterSize,
                  &row_of(matrix, row)[col]);
    }
  }
  mirror_lower(matrix, kOuterSize);
  return matrix;
}

}  // namespace lacuna
