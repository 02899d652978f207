#include "engine/model/rotary.h"

#include <cmath>
#include <numbers>

namespace lacuna {
namespace {

double scaled_frequency(const RopeSettings& rope, double frequency) {
  if (rope.scaling != RopeSettings::Scaling::llama3) return frequency / rope.factor;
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

Rotary::Rotary(const ModelConfig& config, Processor processor, size_t max_tokens)
    : processor_(processor), turns_(max_tokens, config.head_dim) {
  for (size_t i = 0; i < config.head_dim; i += 2) {
    const double exponent = static_cast<double>(i) / static_cast<double>(config.head_dim);
    const double frequency = std::pow(config.rope.theta, -exponent);
    frequencies_.push_back(static_cast<float>(scaled_frequency(config.rope, frequency)));
  }
}

void Rotary::prepare(size_t first_position, size_t tokens) {
  if (first_position == first_position_ && tokens == tokens_) return;
  first_position_ = first_position;
  tokens_ = tokens;
  processor_.pool.for_each(tokens, [&](size_t token) {
    float* cosines = turns_.row(token);
    for (size_t i = 0; i < frequencies_.size(); ++i) {
      // Rounded to fp32, as in transformers.
      const float angle = static_cast<float>(first_position + token) * frequencies_[i];
      cosines[i] = std::cos(angle);
      cosines[frequencies_.size() + i] = std::sin(angle);
    }
  });
}

void Rotary::apply(size_t token, float* head) const {
  const float* cosines = turns_.row(token);
  processor_.kernels.rotate(head, cosines, cosines + frequencies_.size(), frequencies_.size());
}

}  // namespace lacuna
