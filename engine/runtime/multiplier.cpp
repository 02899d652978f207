#include "engine/runtime/multiplier.h"

#include <algorithm>
#include <utility>

#include "formats/weights/tiled.h"

namespace lacuna {
namespace {

bool is_tiled(const Tensor& weights) { return weights.encoding.layout == Layout::tiled; }

/// The place in kInputForms of the form that tiled weights need.
size_t form_index(const Tensor& weights) {
  return std::ranges::find(kInputForms, tiled::format_of(weights.encoding).input) - kInputForms;
}

}  // namespace

Multiplier::Multiplier(size_t max_tokens, size_t max_cols, Backend& backend, Arena& arena)
    : backend_(backend) {
  std::ranges::transform(kInputForms, quantized_.begin(), [&](InputForm form) {
    return arena.take<uint8_t>(uint64_t{max_tokens} *
                               backend.kernels.quantized_bytes(max_cols, form));
  });
}

void Multiplier::multiply(const float* input, size_t tokens,
                          std::initializer_list<Target> targets) {
  quantize(input, tokens, targets);
  size_t all_rows = 0;
  for (const Target& target : targets) {
    all_rows += round_up(target.projection.weights.rows, kRowGrain);
  }
  backend_.pool.for_ranges(all_rows, kRowGrain, [&](size_t begin, size_t end, size_t) {
    size_t start = 0;
    for (const Target& target : targets) {
      const size_t rows = target.projection.weights.rows;
      if (std::max(begin, start) < std::min(end, start + rows)) {
        multiply_range(input, tokens, target, std::max(begin, start) - start,
                       std::min(end - start, rows));
      }
      start += round_up(rows, kRowGrain);
    }
  });
}

void Multiplier::multiply_gated(const float* input, size_t tokens, Activation activation,
                                Target gate, Target up) {
  quantize(input, tokens, {gate, up});
  const size_t rows = gate.projection.weights.rows;
  backend_.pool.for_ranges(rows, kRowGrain, [&](size_t begin, size_t end, size_t) {
    multiply_range(input, tokens, gate, begin, end);
    multiply_range(input, tokens, up, begin, end);
    for (size_t first = begin; first < tokens * rows; first += rows) {
      backend_.kernels.activate(activation, gate.output + first, up.output + first, end - begin);
    }
  });
}

void Multiplier::quantize(const float* input, size_t tokens,
                          std::initializer_list<Target> targets) {
  std::array<bool, std::size(kInputForms)> is_done{};
  for (const Target& target : targets) {
    const Tensor& weights = target.projection.weights;
    if (!is_tiled(weights)) continue;
    const size_t form = form_index(weights);
    if (std::exchange(is_done[form], true)) continue;
    // Eight neighbours share cache lines of the result.
    backend_.pool.for_ranges(tokens, 8, [&](size_t begin, size_t end, size_t) {
      for (size_t token = begin; token < end; ++token) {
        backend_.kernels.quantize(input + token * weights.cols, weights.cols, token, tokens,
                                  kInputForms[form], quantized_[form]);
      }
    });
  }
}

void Multiplier::multiply_range(const float* input, size_t tokens, Target target, size_t first_row,
                                size_t end_row) const {
  const Kernels& kernels = backend_.kernels;
  const auto& [weights, bias] = target.projection;
  const Product product{.weights = &weights,
                        .input = input,
                        .quantized = is_tiled(weights) ? quantized_[form_index(weights)] : nullptr,
                        .tokens = tokens,
                        .output = target.output,
                        .output_stride = weights.rows};
  (is_tiled(weights) ? kernels.multiply_tiles : kernels.multiply_rows)(product, first_row, end_row);
  if (bias.empty()) return;
  for (size_t token = 0; token < tokens; ++token) {
    kernels.add(target.output + token * weights.rows + first_row, &bias[first_row],
                end_row - first_row);
  }
}

}  // namespace lacuna
