#include "engine/runtime/multiplier.h"

#include <algorithm>
#include <utility>

#include "formats/weights/encoding.h"
#include "formats/weights/rotated_tiles.h"

namespace lacuna {
namespace {

size_t index_of(InputForm form) { return static_cast<size_t>(form); }

/// `convert` gives the same rotation to all the weights of one input, but a file need not.
bool share_their_rotation(std::initializer_list<Multiplier::Target> targets) {
  const Tensor* first = nullptr;
  for (const Multiplier::Target& target : targets) {
    const Tensor& weights = target.projection.weights;
    if (weights.encoding.layout != Layout::rotated) continue;
    if (first == nullptr) first = &weights;
    if (!rotated::have_same_factors(*first, weights)) return false;
  }
  return true;
}

}  // namespace

Multiplier::Multiplier(size_t max_tokens, size_t max_cols, Backend& backend, Arena& arena)
    : backend_(backend),
      scratch_size_(input_scratch_size(max_cols)),
      scratch_(arena.take<float>(uint64_t{backend.pool.size()} * scratch_size_)) {
  for (const InputForm form : kInputForms) {
    quantized_[index_of(form)] =
        arena.take<uint8_t>(uint64_t{max_tokens} * backend.kernels.quantized_bytes(max_cols, form));
  }
}

void Multiplier::multiply(const float* input, size_t tokens,
                          std::initializer_list<Target> targets) {
  watch(input, tokens, targets);
  if (share_their_rotation(targets)) return multiply_together(input, tokens, targets);
  for (const Target& target : targets) multiply_together(input, tokens, {target});
}

void Multiplier::multiply_together(const float* input, size_t tokens,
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
  watch(input, tokens, {gate, up});
  const bool go_together = share_their_rotation({gate, up});
  if (go_together) {
    quantize(input, tokens, {gate, up});
  } else {
    multiply_together(input, tokens, {gate});
    quantize(input, tokens, {up});
  }
  const size_t rows = gate.projection.weights.rows;
  backend_.pool.for_ranges(rows, kRowGrain, [&](size_t begin, size_t end, size_t) {
    if (go_together) multiply_range(input, tokens, gate, begin, end);
    multiply_range(input, tokens, up, begin, end);
    for (size_t first = begin; first < tokens * rows; first += rows) {
      backend_.kernels.activate(activation, gate.output + first, up.output + first, end - begin);
    }
  });
}

void Multiplier::watch(const float* input, size_t tokens,
                       std::initializer_list<Target> targets) const {
  if (!backend_.watcher) return;
  for (const Target& target : targets) {
    const Tensor& weights = target.projection.weights;
    if (weights.rows != 0) return backend_.watcher(weights, input, tokens);
  }
}

void Multiplier::quantize(const float* input, size_t tokens,
                          std::initializer_list<Target> targets) {
  std::array<bool, std::size(kInputForms)> is_done{};
  for (const Target& target : targets) {
    const Tensor& weights = target.projection.weights;
    const std::optional<InputForm> form = input_form(weights.encoding);
    if (!form || std::exchange(is_done[index_of(*form)], true)) continue;
    uint8_t* quantized = quantized_[index_of(*form)];
    // Eight neighbours share cache lines of the result.
    backend_.pool.for_ranges(tokens, 8, [&](size_t begin, size_t end, size_t thread) {
      for (size_t token = begin; token < end; ++token) {
        backend_.kernels.quantize({&weights, input + token * weights.cols, token, tokens,
                                   scratch_ + thread * scratch_size_},
                                  quantized);
      }
    });
  }
}

void Multiplier::multiply_range(const float* input, size_t tokens, Target target, size_t first_row,
                                size_t end_row) const {
  const Kernels& kernels = backend_.kernels;
  const auto& [weights, bias] = target.projection;
  const std::optional<InputForm> form = input_form(weights.encoding);
  const Product product{.weights = &weights,
                        .input = input,
                        .quantized = form ? quantized_[index_of(*form)] : nullptr,
                        .tokens = tokens,
                        .output = target.output,
                        .output_stride = weights.rows};
  (form ? kernels.multiply_tiles : kernels.multiply_rows)(product, first_row, end_row);
  if (bias.empty()) return;
  for (size_t token = 0; token < tokens; ++token) {
    kernels.add(target.output + token * weights.rows + first_row, &bias[first_row],
                end_row - first_row);
  }
}

}  // namespace lacuna
