#pragma once

#include <span>

namespace lacuna {

/// The Walsh-Hadamard transform in Sylvester's order, of a power of two of numbers or of vectors.
/// It is not normalized: done twice, it multiplies by the size.
template <class Number>
void hadamard(std::span<Number> numbers) {
  for (size_t half = 1; half < numbers.size(); half *= 2) {
    for (size_t first = 0; first < numbers.size(); first += 2 * half) {
      for (size_t i = first; i < first + half; ++i) {
        const Number difference = numbers[i] - numbers[i + half];
        numbers[i] += numbers[i + half];
        numbers[i + half] = difference;
      }
    }
  }
}

}  // namespace lacuna
