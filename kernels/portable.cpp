// The scalar reference, and the tier for a CPU that has no other. It sums in double, and does not
// quantize activations.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "formats/base/bytes.h"
#include "formats/weights/codec.h"
#include "kernels/kernels.h"

namespace lacuna::portable {
namespace {

double dot(const float* a, const float* b, size_t size) {
  double sum = 0;
  // The speed of a shorter loop depends on where the linker puts it.
#pragma GCC unroll 8
  for (size_t i = 0; i < size; ++i) sum += double{a[i]} * double{b[i]};
  return sum;
}

size_t quantized_bytes(size_t /*cols*/, InputForm /*form*/) { return 0; }

void quantize(const InputRow& /*input*/, uint8_t* /*quantized*/) {}

void multiply(const Product& product, size_t first_row, size_t end_row) {
  const size_t cols = product.weights->cols;
  std::array<float, 1024> weights{};
  for (size_t row = first_row; row < end_row; ++row) {
    for (size_t col = 0; col < cols; col += weights.size()) {
      const size_t count = std::min(weights.size(), cols - col);
      decode(*product.weights, row, col, count, weights.data());
      for (size_t token = 0; token < product.tokens; ++token) {
        const double part = dot(weights.data(), product.input + token * cols + col, count);
        float& sum = *output_of(product, token, row);
        sum = static_cast<float>(col == 0 ? part : part + double{sum});
      }
    }
  }
}

void add_outer_products(const OuterProducts& work) {
  for (size_t row = 0; row < kOuterSize; ++row) {
    std::array<float, kOuterSize> sums{};
    for (size_t first = 0; first < work.count * kOuterSize; first += kOuterSize) {
      for (size_t col = 0; col < kOuterSize; ++col) {
        sums[col] += work.left[first + row] * work.right[first + col];
      }
    }
    for (size_t col = 0; col < kOuterSize; ++col) work.sums[row * kOuterSize + col] += sums[col];
  }
}

void convolve(Filter filter, float* x, size_t size) {
  const auto [weights, history, taps, stride] = filter;
  for (size_t i = 0; i < size; ++i) {
    double sum = 0;
    for (size_t tap = 0; tap < taps; ++tap) {
      const float input = tap + 1 == taps ? x[i] : history[tap * stride + i];
      sum += double{weights[tap * stride + i]} * input;
      if (tap != 0) history[(tap - 1) * stride + i] = input;
    }
    x[i] = static_cast<float>(sum);
  }
}

void delta_rule(float* state, size_t key_dim, size_t value_dim, const DeltaStep* steps,
                size_t count) {
  for (const DeltaStep& step : std::span(steps, count)) {
    for (size_t col = 0; col < value_dim; ++col) {
      float* column = state + col / kStripCols * kStripCols * key_dim + col % kStripCols;
      double recalled = 0;
      for (size_t i = 0; i < key_dim; ++i) recalled += double{step.key[i]} * column[i * kStripCols];
      const double correction = step.rate * (step.value[col] - step.decay * recalled);
      double output = 0;
      for (size_t i = 0; i < key_dim; ++i) {
        float& cell = column[i * kStripCols];
        cell = static_cast<float>(double{step.decay} * cell + step.key[i] * correction);
        output += double{step.query[i]} * cell;
      }
      step.output[col] = static_cast<float>(output);
    }
  }
}

void rms_norm(const float* x, const float* weights, float epsilon, size_t size, float* out) {
  const double scale = 1 / std::sqrt(dot(x, x, size) / static_cast<double>(size) + epsilon);
  for (size_t i = 0; i < size; ++i) {
    out[i] = static_cast<float>(x[i] * scale * (weights == nullptr ? 1 : weights[i]));
  }
}

void rotate(float* x, const float* cosines, const float* sines, size_t half) {
  for (size_t i = 0; i < half; ++i) {
    const float low = x[i];
    const float high = x[i + half];
    x[i] = low * cosines[i] - high * sines[i];
    x[i + half] = high * cosines[i] + low * sines[i];
  }
}

double activated(Activation activation, double x) {
  switch (activation) {
    case Activation::identity:
      break;
    case Activation::sigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::silu:
      return x / (1 + std::exp(-x));
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  }
  return x;
}

void activate(Activation activation, float* gate, const float* up, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    gate[i] = static_cast<float>(activated(activation, gate[i]) * (up == nullptr ? 1 : up[i]));
  }
}

void soft_cap(float* x, float cap, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    if (std::isfinite(x[i])) x[i] = cap * std::tanh(x[i] / cap);
  }
}

void add(float* sum, const float* addend, size_t size) {
  for (size_t i = 0; i < size; ++i) sum[i] += addend[i];
}

void scale(float* x, float factor, size_t size) {
  for (size_t i = 0; i < size; ++i) x[i] *= factor;
}

void group_maxima(const float* x, size_t size, float* maxima) {
  for (size_t first = 0; first < size; first += kLogitGroup) {
    *maxima++ = *std::max_element(x + first, x + std::min(first + kLogitGroup, size));
  }
}

double sum_exponentials(const float* x, size_t size, float top, float factor) {
  double sum = 0;
  for (size_t i = 0; i < size; ++i) sum += std::exp((x[i] - top) * factor);
  return sum;
}

bool are_finite(const float* numbers, size_t size) {
  return std::all_of(numbers, numbers + size, [](float number) { return std::isfinite(number); });
}

uint32_t read_memory(const uint8_t* bytes, size_t size, size_t /*streams*/, Fetching /*fetching*/) {
  uint32_t result = 0;
  for (size_t offset = 0; offset < size; offset += 4) result ^= load<uint32_t>(bytes + offset);
  return result;
}

uint64_t repeat_dots(size_t rounds) {
  std::array<double, 8> sums{};
  // The compiler must not know them.
  const volatile double ones[2] = {1, 1};
  for (size_t round = 0; round < rounds; ++round) {
    for (double& sum : sums) sum += ones[0] * ones[1];
  }
  return static_cast<uint64_t>(std::accumulate(sums.begin(), sums.end(), 0.0));
}

}  // namespace

const Kernels kKernels{.largest_narrow_level = kLargestInputLevel,
                       .quantized_bytes = quantized_bytes,
                       .quantize = quantize,
                       .multiply_tiles = multiply,
                       .multiply_rows = multiply,
                       .make_sketch = nullptr,
                       .bound_rows = nullptr,
                       .add_outer_products = add_outer_products,
                       .float_attention = &kFloatAttention,
                       .integer_attention = &kIntegerAttention,
                       .convolve = convolve,
                       .delta_rule = delta_rule,
                       .rms_norm = rms_norm,
                       .rotate = rotate,
                       .activate = activate,
                       .soft_cap = soft_cap,
                       .add = add,
                       .scale = scale,
                       .are_finite = are_finite,
                       .group_maxima = group_maxima,
                       .sum_exponentials = sum_exponentials,
                       .read_memory = read_memory,
                       .repeat_dots = repeat_dots};

}  // namespace lacuna::portable
