#include "engine/runtime/matmul.h"

#include <algorithm>
#include <utility>

#include "formats/weights/encoding.h"
#include "formats/weights/rotated_tiles.h"

namespace lacuna {
namespace {

size_t index_of(InputForm form) { return static_cast<size_t>(form); }

/// While memory is the bound, small pieces keep the threads level.
size_t row_grain(size_t tokens) { return tokens > kMemoryBoundTokens ? kBatchRowGrain : kRowGrain; }

/// `convert` gives the same rotation to all the weights of one input, but a file need not.
bool share_their_rotation(std::initializer_list<Matmul::Target> targets) {
  const Tensor* first = nullptr;
  for (const Matmul::Target& target : targets) {
    const Tensor& weights = target.projection.weights;
    if (weights.encoding.layout != Layout::rotated) continue;
    if (first == nullptr) first = &weights;
    if (!rotated::have_same_factors(*first, weights)) return false;
  }
  return true;
}

}  // namespace

Matmul::Matmul(size_t max_tokens, size_t max_cols, Backend& backend, Arena& arena)
    : backend_(backend),
      scratch_size_(input_scratch_size(max_cols)),
      scratch_(arena.take<float>(uint64_t{backend.pool.size()} * scratch_size_)) {
  for (const InputForm form : kInputForms) {
    quantized_[index_of(form)] =
        arena.take<uint8_t>(uint64_t{max_tokens} * backend.kernels.quantized_bytes(max_cols, form));
  }
}

void Matmul::multiply(const float* input, size_t tokens, std::initializer_list<Target> targets) {
  watch(input, tokens, targets);
  if (share_their_rotation(targets)) return multiply_together(input, tokens, targets);
  for (const Target& target : targets) multiply_together(input, tokens, {target});
}

template <class Body>
void Matmul::for_pieces(size_t tokens, size_t rows, size_t grain, const Body& body) {
  const size_t slice_rows = round_up(rows, grain);
  const size_t count = divide_up(tokens, kSliceTokens) * slice_rows;
  backend_.pool.for_ranges(count, grain, [&](size_t begin, size_t end, size_t) {
    for (size_t start = begin / slice_rows * slice_rows; start < end; start += slice_rows) {
      body(Piece{slice_of(start / slice_rows * kSliceTokens, tokens),
                 std::max(begin, start) - start, std::min(end - start, rows)});
    }
  });
}

void Matmul::multiply_together(const float* input, size_t tokens,
                               std::initializer_list<Target> targets) {
  quantize(input, tokens, targets);
  const size_t grain = row_grain(tokens);
  size_t all_rows = 0;
  for (const Target& target : targets) all_rows += round_up(target.projection.weights.rows, grain);
  for_pieces(tokens, all_rows, grain, [&](Piece piece) {
    size_t start = 0;
    for (const Target& target : targets) {
      const size_t rows = target.projection.weights.rows;
      const size_t first = std::max(piece.first_row, start);
      const size_t end = std::min(piece.end_row, start + rows);
      if (first < end) multiply_piece(input, target, {piece.slice, first - start, end - start});
      start += round_up(rows, grain);
    }
  });
}

void Matmul::multiply_gated(const float* input, size_t tokens, Activation activation, Target gate,
                            Target up) {
  watch(input, tokens, {gate, up});
  const bool go_together = share_their_rotation({gate, up});
  if (go_together) {
    quantize(input, tokens, {gate, up});
  } else {
    multiply_together(input, tokens, {gate});
    quantize(input, tokens, {up});
  }
  const size_t rows = gate.projection.weights.rows;
  for_pieces(tokens, rows, row_grain(tokens), [&](Piece whole) {
    // Both results are still in the second-level cache when they meet.
    const size_t most_rows = round_up(32768 / whole.slice.tokens, kBatchRowGrain);
    for (size_t row = whole.first_row; row < whole.end_row; row += most_rows) {
      const Piece piece{whole.slice, row, std::min(row + most_rows, whole.end_row)};
      if (go_together) multiply_piece(input, gate, piece);
      multiply_piece(input, up, piece);
      for (size_t token = 0; token < piece.slice.tokens; ++token) {
        const size_t first = (piece.slice.first + token) * rows + row;
        backend_.kernels.activate(activation, gate.output + first, up.output + first,
                                  piece.end_row - row);
      }
    }
  });
}

Matmul::Slice Matmul::slice_of(size_t token, size_t tokens) {
  const size_t first = token / kSliceTokens * kSliceTokens;
  return {first, std::min(kSliceTokens, tokens - first)};
}

uint8_t* Matmul::quantized_slice(const Tensor& weights, InputForm form, Slice slice) const {
  return quantized_[index_of(form)] +
         slice.first * backend_.kernels.quantized_bytes(weights.cols, form);
}

void Matmul::watch(const float* input, size_t tokens, std::initializer_list<Target> targets) const {
  for (const Target& target : targets) {
    const Tensor& weights = target.projection.weights;
    backend_.multiply_adds += uint64_t{tokens} * weights.rows * weights.cols;
  }
  if (!backend_.watcher) return;
  for (const Target& target : targets) {
    const Tensor& weights = target.projection.weights;
    if (weights.rows != 0) return backend_.watcher(weights, input, tokens);
  }
}

void Matmul::quantize(const float* input, size_t tokens, std::initializer_list<Target> targets) {
  std::array<bool, std::size(kInputForms)> is_done{};
  for (const Target& target : targets) {
    const Tensor& weights = target.projection.weights;
    const std::optional<InputForm> form = input_form(weights.encoding);
    if (!form || std::exchange(is_done[index_of(*form)], true)) continue;
    // Eight neighbours share cache lines of the result.
    backend_.pool.for_ranges(tokens, 8, [&](size_t begin, size_t end, size_t thread) {
      for (size_t token = begin; token < end; ++token) {
        const Slice slice = slice_of(token, tokens);
        backend_.kernels.quantize({&weights, input + token * weights.cols, token - slice.first,
                                   slice.tokens, scratch_ + thread * scratch_size_},
                                  quantized_slice(weights, *form, slice));
      }
    });
  }
}

void Matmul::multiply_piece(const float* input, Target target, Piece piece) const {
  const Kernels& kernels = backend_.kernels;
  const auto& [weights, bias] = target.projection;
  const auto [slice, first_row, end_row] = piece;
  const std::optional<InputForm> form = input_form(weights.encoding);
  const Product product{.weights = &weights,
                        .input = input + slice.first * weights.cols,
                        .quantized = form ? quantized_slice(weights, *form, slice) : nullptr,
                        .tokens = slice.tokens,
                        .output = target.output + slice.first * weights.rows,
                        .output_stride = weights.rows,
                        .fetching = backend_.fetching};
  (form ? kernels.multiply_tiles : kernels.multiply_rows)(product, first_row, end_row);
  if (bias.empty()) return;
  for (size_t token = 0; token < slice.tokens; ++token) {
    kernels.add(product.output + token * weights.rows + first_row, &bias[first_row],
                end_row - first_row);
  }
}

}  // namespace lacuna
