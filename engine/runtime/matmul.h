#pragma once

#include <array>
#include <initializer_list>
#include <vector>

#include "engine/runtime/arena.h"
#include "engine/runtime/backend.h"

namespace lacuna {

/// Up to so many tokens, memory is the bound of a product.
constexpr size_t kMemoryBoundTokens = 8;

struct Projection {
  Tensor weights;
  std::vector<float> bias = {};  ///< Empty if there is none.
};

/// Spreads matrix products over the threads, and quantizes their input where the weights ask.
class Matmul {
 public:
  struct Target {
    const Projection& projection;
    float* output;  ///< [tokens][rows]
  };

  Matmul(size_t max_tokens, size_t max_cols, Backend& backend, Arena& arena);

  /// Several projections of one input, [tokens][cols], as one job. Empty ones are passed over.
  void multiply(const float* input, size_t tokens, std::initializer_list<Target> targets);

  /// Leaves activation(gate) x up in the gate's output.
  void multiply_gated(const float* input, size_t tokens, Activation activation, Target gate,
                      Target up);

 private:
  /// Some tokens, which the kernels take as a batch of their own.
  struct Slice {
    size_t first;
    size_t tokens;
  };
  struct Piece {
    Slice slice;
    size_t first_row;
    size_t end_row;
  };

  static Slice slice_of(size_t token, size_t tokens);
  [[nodiscard]] uint8_t* quantized_slice(const Tensor& weights, InputForm form, Slice slice) const;
  /// Calls `body(piece)` on the threads. Each keeps to one slice as far as it can.
  template <class Body>
  void for_pieces(size_t tokens, size_t rows, size_t grain, const Body& body);
  void watch(const float* input, size_t tokens, std::initializer_list<Target> targets) const;
  void multiply_together(const float* input, size_t tokens, std::initializer_list<Target> targets);
  void quantize(const float* input, size_t tokens, std::initializer_list<Target> targets);
  void multiply_piece(const float* input, Target target, Piece piece) const;

  Backend& backend_;
  size_t scratch_size_;
  float* scratch_;  ///< For each thread.
  std::array<uint8_t*, std::size(kInputForms)> quantized_{};
};

}  // namespace lacuna
