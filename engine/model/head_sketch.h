#pragma once

#include <span>
#include <vector>

#include "engine/runtime/backend.h"
#include "formats/base/pages.h"

namespace lacuna {

/// A copy of an output head in 2 bits, which gives an upper bound for each of its products. See
/// kernels/sketch.h.
class HeadSketch {
 public:
  /// A normal error passes so many deviations once in a billion times.
  static constexpr float kMargin = 6;

  static uint64_t bytes_for(const Tensor& head);

  /// `input_energy` is the mean square of each column's inputs. It bears only on the speed.
  HeadSketch(const Tensor& head, std::span<const float> input_energy, Backend& backend);

  /// For `count` inputs of [cols], it writes as many rows of bounds.
  void bound(const float* inputs, size_t count, float* bounds);

 private:
  [[nodiscard]] std::vector<float> survey_columns();
  void choose_factors(std::span<const float> input_energy, std::span<const float> column_energy);
  [[nodiscard]] float factor(size_t col) const;

  const Tensor& head_;
  Backend& backend_;
  std::vector<float> mean_row_;
  std::vector<uint16_t> factors_;  ///< In bf16. They are empty if the head has its own.
  Tensor basis_;                   ///< It has only the factors, and serves to quantize.
  Pages tiles_;
  std::vector<uint8_t> quantized_;
  std::vector<float> scratch_;
};

}  // namespace lacuna
