#pragma once

#include <array>
#include <initializer_list>
#include <vector>

#include "engine/runtime/arena.h"
#include "engine/runtime/backend.h"

namespace lacuna {

struct Projection {
  Tensor weights;
  std::vector<float> bias = {};  ///< Empty if there is none.
};

/// Spreads matrix products over the threads, and quantizes their input where the weights ask.
class Multiplier {
 public:
  struct Target {
    const Projection& projection;
    float* output;  ///< [tokens][rows]
  };

  Multiplier(size_t max_tokens, size_t max_cols, Backend& backend, Arena& arena);

  /// Several projections of one input, [tokens][cols], as one job. Empty ones are passed over.
  void multiply(const float* input, size_t tokens, std::initializer_list<Target> targets);

  /// Leaves activation(gate) x up in the gate's output.
  void multiply_gated(const float* input, size_t tokens, Activation activation, Target gate,
                      Target up);

 private:
  void watch(const float* input, size_t tokens, std::initializer_list<Target> targets) const;
  void multiply_together(const float* input, size_t tokens, std::initializer_list<Target> targets);
  void quantize(const float* input, size_t tokens, std::initializer_list<Target> targets);
  void multiply_range(const float* input, size_t tokens, Target target, size_t first_row,
                      size_t end_row) const;

  Backend& backend_;
  size_t scratch_size_;
  float* scratch_;  ///< For each thread.
  std::array<uint8_t*, std::size(kInputForms)> quantized_{};
};

}  // namespace lacuna
