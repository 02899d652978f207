#pragma once

#include "engine/families/config.h"
#include "engine/runtime/arena.h"
#include "engine/runtime/multiplier.h"

namespace lacuna {

/// Rotary embedding for the tokens of one batch.
class Rotary {
 public:
  Rotary(const ModelConfig& config, Processor processor, size_t max_tokens);

  /// Computes the angles, unless they are those of the last call.
  void prepare(size_t first_position, size_t tokens);

  /// Turns one head of the batch's token number `token`.
  void apply(size_t token, float* head) const;

 private:
  Processor processor_;
  std::vector<float> frequencies_;
  Buffer turns_;  ///< For each token, the cosines and then the sines.
  size_t first_position_ = 0;
  size_t tokens_ = 0;
};

}  // namespace lacuna
