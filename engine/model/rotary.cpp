#include "engine/model/rotary.h"

#include <cmath>
#include <numbers>

namespace lacuna {
namespace {

double scaled_frequency(const RopeSpec& rope, double frequency) {
  if (rope.scaling != RopeSpec::Scaling::llama3) return frequency / rope.factor;
  // Slow rotations are stretched, fast ones are kept, and those between are blended.
  const double turns =
      static_cast<double>(rope.original_context) * frequency / (2 * std::numbers::pi);
  if (turns <= rope.low_frequency_factor) return frequency / rope.factor;
  if (turns >= rope.high_frequency_factor) return frequency;
  const double kept = (turns - rope.low_frequency_factor) /
                      (rope.high_frequency_factor - rope.low_frequency_factor);
  return frequency * (kept + (1 - kept) / rope.factor);
}

}  // namespace

Rotary::Rotary(const AttentionSpec& spec, size_t rows, Arena& arena)
    : rope_(spec.rope),
      turns_(arena.take<float>(rows * spec.head_dim)),
      positions_(rows, SIZE_MAX) {
  for (size_t i = 0; i < spec.head_dim; i += 2) {
    const double exponent = static_cast<double>(i) / static_cast<double>(spec.head_dim);
    const double frequency = std::pow(rope_.theta, -exponent);
    frequencies_.push_back(static_cast<float>(scaled_frequency(rope_, frequency)));
  }
}

const float* Rotary::turns(size_t row, size_t position) {
  const size_t half = frequencies_.size();
  float* cosines = turns_ + row * 2 * half;
  if (positions_[row] == position) return cosines;
  positions_[row] = position;
  for (size_t i = 0; i < half; ++i) {
    // Rounded to fp32, as in transformers.
    const float angle = static_cast<float>(position) * frequencies_[i];
    cosines[i] = std::cos(angle);
    cosines[half + i] = std::sin(angle);
  }
  return cosines;
}

}  // namespace lacuna
