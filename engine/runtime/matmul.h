#pragma once

#include <array>
#include <initializer_list>
#include <vector>

#include "engine/runtime/arena.h"
#include "engine/runtime/backend.h"

namespace lacuna {

/// Up to so many tokens, memory is the bound of a product.
constexpr size_t kMemoryBoundTokens = 8;

/// A linear layer. It may be only some rows of its tensor, if that fuses several.
struct Projection {
  Tensor weights;
  std::vector<float> bias = {};  ///< Empty if there is none.
  std::string name = {};         ///< The tensor's.
  size_t first_row = 0;
  size_t rows = weights.rows;

  [[nodiscard]] Projection slice(size_t first, size_t count) const;
  /// Those that a matmul reads.
  [[nodiscard]] uint64_t bytes() const;
};

/// Splits each matmul over the threads, by tokens and by rows, and quantizes its input where the
/// weights ask.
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
  struct TokenSlice {
    size_t first;
    size_t tokens;
  };
  struct Piece {
    TokenSlice slice;
    size_t first_row;
    size_t end_row;
  };

  static TokenSlice slice_of(size_t token, size_t tokens);
  [[nodiscard]] uint8_t* quantized_slice(const Tensor& weights, InputForm form,
                                         TokenSlice slice) const;
  /// Calls `body(piece)` on the threads. Each keeps to one slice as far as it can.
  template <class Body>
  void for_pieces(size_t tokens, size_t rows, size_t grain, const Body& body);
  void tap(const float* input, size_t tokens, std::initializer_list<Target> targets) const;
  void multiply_together(const float* input, size_t tokens, std::initializer_list<Target> targets);
  void quantize(const float* input, size_t tokens, std::initializer_list<Target> targets);
  void multiply_piece(const float* input, Target target, Piece piece) const;
  void multiply_rows(const Product& product, size_t first_row, size_t end_row) const;

  Backend& backend_;
  size_t scratch_size_;
  float* scratch_;  ///< For each thread.
  std::array<uint8_t*, std::size(kInputForms)> quantized_{};
};

}  // namespace lacuna
