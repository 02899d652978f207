#include "engine/layers/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace lacuna {
namespace {

using Scaling = RopeSpec::Scaling;

double original_turns(const RopeSpec& rope, double frequency) {
  return static_cast<double>(rope.original_context) * frequency / (2 * std::numbers::pi);
}

/// A frequency f becomes f x (kept + (1 - kept) / factor). In Llama 3,
/// kept = clamp((r - low) / (high - low), 0, 1).
double kept_by_llama3(const RopeSpec& rope, double frequency) {
  const double turns = original_turns(rope, frequency);
  if (turns <= rope.low_frequency_factor) return 0;
  if (turns >= rope.high_frequency_factor) return 1;
  return (turns - rope.low_frequency_factor) /
         (rope.high_frequency_factor - rope.low_frequency_factor);
}

/// In YaRN, kept falls linearly from the pair whose r is `high` to the one whose r is `low`.
double kept_by_yarn(const RopeSpec& rope, double pair, double channels) {
  const auto pair_with = [&](double turns) {
    return channels / 2 * std::log(original_turns(rope, 1) / turns) / std::log(rope.theta);
  };
  double first = pair_with(rope.high_frequency_factor);
  double last = pair_with(rope.low_frequency_factor);
  first = std::max(rope.blends_whole_pairs ? std::floor(first) : first, 0.0);
  last = std::min(rope.blends_whole_pairs ? std::ceil(last) : last, channels - 1);
  return 1 - std::clamp((pair - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
}

double frequency_of(const RopeSpec& rope, size_t index, size_t head_dim, size_t context) {
  const auto pair = static_cast<double>(index);
  const auto channels = static_cast<double>(rope.paired_channels(head_dim));
  const double frequency = std::pow(rope.theta, -2 * pair / channels);
  const auto blend = [&](double kept) { return frequency * (kept + (1 - kept) / rope.factor); };
  switch (rope.scaling) {
    case Scaling::none:
    case Scaling::linear:
      break;
    case Scaling::llama3:
      return blend(kept_by_llama3(rope, frequency));
    case Scaling::yarn:
      return blend(kept_by_yarn(rope, pair, channels));
    case Scaling::longrope:
      return frequency /
             (rope.takes_long_factors(context) ? rope.long_factors : rope.short_factors)[index];
    case Scaling::proportional:
      if (pair >= std::floor(rope.fraction * channels / 2)) return 0;
  }
  return frequency / rope.factor;
}

}  // namespace

Rotary::Rotary(const RotaryShape& shape, BatchLimits limits, Arena& arena)
    : amplitude_(shape.rope.amplitude),
      turns_(arena.take<float>(limits.rows * shape.head_dim)),
      positions_(limits.rows, SIZE_MAX) {
  for (size_t pair = 0; pair < shape.rope.paired_channels(shape.head_dim) / 2; ++pair) {
    frequencies_.push_back(
        static_cast<float>(frequency_of(shape.rope, pair, shape.head_dim, limits.context)));
  }
}

const float* Rotary::turns(size_t row, size_t position) {
  float* cosines = turns_ + row * 2 * pairs();
  if (positions_[row] == position) return cosines;
  positions_[row] = position;
  for (size_t i = 0; i < pairs(); ++i) {
    // Rounded to fp32, as in transformers.
    const float angle = static_cast<float>(position) * frequencies_[i];
    cosines[i] = amplitude_ * std::cos(angle);
    cosines[pairs() + i] = amplitude_ * std::sin(angle);
  }
  return cosines;
}

}  // namespace lacuna
