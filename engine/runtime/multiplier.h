#pragma once

#include <array>
#include <initializer_list>
#include <vector>

#include "engine/runtime/thread_pool.h"
#include "formats/base/pages.h"
#include "kernels/kernels.h"

namespace lacuna {

/// What a computation runs on.
struct Processor {
  const Kernels& kernels;
  ThreadPool& pool;
};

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

  Multiplier(Processor processor, size_t max_tokens, size_t max_cols);
  static uint64_t memory_needed(size_t max_tokens, size_t max_cols);

  /// Several projections of one input, [tokens][cols], as one job.
  void multiply(const float* input, size_t tokens, std::initializer_list<Target> targets);

  /// Leaves silu(gate) x up in the gate's output.
  void multiply_gated(const float* input, size_t tokens, Target gate, Target up);

 private:
  void quantize(const float* input, size_t tokens, std::initializer_list<Target> targets);
  void multiply_range(const float* input, size_t tokens, Target target, size_t first_row,
                      size_t end_row) const;

  Processor processor_;
  std::array<Pages, 2> quantized_;  ///< For dense and for sparse weights.
};

}  // namespace lacuna
