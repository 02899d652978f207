#include "engine/runtime/multiplier.h"

#include <algorithm>

#include "kernels/tiers.h"

namespace lacuna {
namespace {

size_t input_form(const Tensor& weights) { return weights.encoding.pattern.m == 0 ? 0 : 1; }

}  // namespace

Multiplier::Multiplier(Processor processor, size_t max_tokens, size_t max_cols)
    : processor_(processor) {
  for (Pages& pages : quantized_) {
    pages = Pages::allocate(
        max_tokens * processor.kernels.quantized_bytes(max_cols, InputForm::gathered),
        "activations");
  }
}

uint64_t Multiplier::memory_needed(size_t max_tokens, size_t max_cols) {
  return uint64_t{2} * max_tokens *
         choose_tier().kernels->quantized_bytes(max_cols, InputForm::gathered);
}

void Multiplier::multiply(const float* input, size_t tokens,
                          std::initializer_list<Target> targets) {
  quantize(input, tokens, targets);
  size_t all_rows = 0;
  for (const Target& target : targets) {
    all_rows += round_up(target.projection.weights.rows, kRowGrain);
  }
  processor_.pool.for_ranges(all_rows, kRowGrain, [&](size_t begin, size_t end, size_t) {
    size_t start = 0;
    for (const Target& target : targets) {
      const size_t rows = target.projection.weights.rows;
      if (begin < start + rows && end > start) {
        multiply_range(input, tokens, target, std::max(begin, start) - start,
                       std::min(end - start, rows));
      }
      start += round_up(rows, kRowGrain);
    }
  });
}

void Multiplier::multiply_gated(const float* input, size_t tokens, Target gate, Target up) {
  quantize(input, tokens, {gate, up});
  const size_t rows = gate.projection.weights.rows;
  processor_.pool.for_ranges(rows, kRowGrain, [&](size_t begin, size_t end, size_t) {
    multiply_range(input, tokens, gate, begin, end);
    multiply_range(input, tokens, up, begin, end);
    for (size_t first = begin; first < tokens * rows; first += rows) {
      processor_.kernels.swiglu(gate.output + first, up.output + first, end - begin);
    }
  });
}

void Multiplier::quantize(const float* input, size_t tokens,
                          std::initializer_list<Target> targets) {
  std::array<bool, 2> is_done{};
  for (const Target& target : targets) {
    const Tensor& weights = target.projection.weights;
    const size_t form = input_form(weights);
    if (weights.encoding.layout != Layout::tiled || is_done[form]) continue;
    is_done[form] = true;
    // Eight neighbours share cache lines of the result.
    processor_.pool.for_ranges(tokens, 8, [&](size_t begin, size_t end, size_t) {
      for (size_t token = begin; token < end; ++token) {
        processor_.kernels.quantize(input + token * weights.cols, weights.cols, token, tokens,
                                    form == 1 ? InputForm::gathered : InputForm::in_order,
                                    quantized_[form].data());
      }
    });
  }
}

void Multiplier::multiply_range(const float* input, size_t tokens, Target target, size_t first_row,
                                size_t end_row) const {
  const Kernels& kernels = processor_.kernels;
  const auto& [weights, bias] = target.projection;
  const Product product{.weights = &weights,
                        .input = input,
                        .quantized = quantized_[input_form(weights)].data(),
                        .tokens = tokens,
                        .output = target.output,
                        .output_stride = weights.rows};
  const bool is_tiled = weights.encoding.layout == Layout::tiled;
  (is_tiled ? kernels.multiply_tiles : kernels.multiply_rows)(product, first_row, end_row);
  if (bias.empty()) return;
  for (size_t token = 0; token < tokens; ++token) {
    kernels.add(target.output + token * weights.rows + first_row, &bias[first_row],
                end_row - first_row);
  }
}

}  // namespace lacuna
