#include "engine/runtime/matmul.h"

#include <algorithm>
#include <utility>

#include "formats/weights/encoding.h"
#include "formats/weights/rotated_tiles.h"

namespace lacuna {
namespace {

size_t index_of(InputForm form) { return static_cast<size_t>(form); }

/// While memory is the bound, small pieces keep the threads level.
size_t row_grain(size_t tokens) {
  return tokens > kMemoryBoundTokens ? kBatchRowGrain : 2 * kRowGrain;
}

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

Projection Projection::slice(size_t first, size_t count) const {
  Projection part{weights, {}, name, first_row + first, count};
  if (!bias.empty()) part.bias.assign(&bias[first], &bias[first] + count);
  return part;
}

uint64_t Projection::bytes() const {
  if (weights.rows == 0) return 0;
  const uint64_t all = stored_bytes(weights);
  return rows == weights.rows ? all : all / weights.rows * rows;
}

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
  if (tokens == 0) return;
  tap(input, tokens, targets);
  if (share_their_rotation(targets)) return multiply_together(input, tokens, targets);
  for (const Target& target : targets) multiply_together(input, tokens, {target});
}

/// Splits a matmul among the threads: the tokens into slices, and the rows at multiples of `grain`.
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
  for (const Target& target : targets) all_rows += round_up(target.projection.rows, grain);
  for_pieces(tokens, all_rows, grain, [&](Piece piece) {
    size_t start = 0;
    for (const Target& target : targets) {
      const size_t rows = target.projection.rows;
      const size_t first = std::max(piece.first_row, start);
      const size_t end = std::min(piece.end_row, start + rows);
      if (first < end) multiply_piece(input, target, {piece.slice, first - start, end - start});
      start += round_up(rows, grain);
    }
  });
}

void Matmul::multiply_gated(const float* input, size_t tokens, Activation activation, Target gate,
                            Target up) {
  tap(input, tokens, {gate, up});
  const bool go_together = share_their_rotation({gate, up});
  if (go_together) {
    quantize(input, tokens, {gate, up});
  } else {
    multiply_together(input, tokens, {gate});
    quantize(input, tokens, {up});
  }
  const size_t rows = gate.projection.rows;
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

Matmul::TokenSlice Matmul::slice_of(size_t token, size_t tokens) {
  const size_t first = token / kSliceTokens * kSliceTokens;
  return {first, std::min(kSliceTokens, tokens - first)};
}

uint8_t* Matmul::quantized_slice(const Tensor& weights, InputForm form, TokenSlice slice) const {
  return quantized_[index_of(form)] +
         slice.first * backend_.kernels.quantized_bytes(weights.cols, form);
}

void Matmul::tap(const float* input, size_t tokens, std::initializer_list<Target> targets) const {
  for (const Target& target : targets) {
    backend_.multiply_adds +=
        uint64_t{tokens} * target.projection.rows * target.projection.weights.cols;
  }
  if (backend_.tap) backend_.tap(targets.begin()->projection.name, input, tokens);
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
        const TokenSlice slice = slice_of(token, tokens);
        backend_.kernels.quantize({&weights, input + token * weights.cols, token - slice.first,
                                   slice.tokens, scratch_ + thread * scratch_size_},
                                  quantized_slice(weights, *form, slice));
      }
    });
  }
}

void Matmul::multiply_piece(const float* input, Target target, Piece piece) const {
  const Projection& projection = target.projection;
  const Tensor& weights = projection.weights;
  const auto [slice, first_row, end_row] = piece;
  const std::optional<InputForm> form = input_form(weights.encoding);
  const Product product{.weights = &weights,
                        .input = input + slice.first * weights.cols,
                        .quantized = form ? quantized_slice(weights, *form, slice) : nullptr,
                        .tokens = slice.tokens,
                        .output = target.output + slice.first * projection.rows,
                        .output_stride = projection.rows,
                        .fetching = backend_.fetching,
                        .first_output_row = projection.first_row,
                        .prefers_additions = backend_.prefers_additions};
  multiply_rows(product, projection.first_row + first_row, projection.first_row + end_row);
  if (projection.bias.empty()) return;
  for (size_t token = 0; token < slice.tokens; ++token) {
    backend_.kernels.add(product.output + token * projection.rows + first_row,
                         &projection.bias[first_row], end_row - first_row);
  }
}

/// A slice of a fused tensor may start between two grains, where no kernel can.
void Matmul::multiply_rows(const Product& product, size_t first_row, size_t end_row) const {
  const Kernels& kernels = backend_.kernels;
  const auto kernel =
      input_form(product.weights->encoding) ? kernels.multiply_tiles : kernels.multiply_rows;
  if (const size_t before = first_row % kRowGrain; before != 0) {
    const size_t count = std::min(kRowGrain - before, end_row - first_row);
    float grain[kSliceTokens * kRowGrain];
    Product whole = product;
    whole.output = grain;
    whole.output_stride = kRowGrain;
    whole.first_output_row = first_row - before;
    kernel(whole, first_row - before, first_row + count);
    for (size_t token = 0; token < product.tokens; ++token) {
      std::copy_n(output_of(whole, token, first_row), count, output_of(product, token, first_row));
    }
    first_row += count;
  }
  if (first_row < end_row) kernel(product, first_row, end_row);
}

}  // namespace lacuna
