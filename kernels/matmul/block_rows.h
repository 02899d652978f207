// A block of tiled weights with its minimums.
#pragma once

#include "kernels/matmul/quantized_input.h"

namespace lacuna::LACUNA_TIER {

/// One vector's rows of a block, in registers.
template <class Format, class Weights = WeightBlock<Format>>
class BlockRows {
 public:
  HWY_INLINE void load(const SpanScales& scales, const uint8_t* block, size_t row) {
    weights_.load(scales, block, row);
    unroll<kMinimums>([&]<size_t kGroup>() {
      minimums_[kGroup] =
          Format::template group_scales<kGroup, true>(scales.of_minimums, block, row);
    });
  }

  [[nodiscard]] HWY_INLINE const Weights* weights() const { return &weights_; }

  /// `sums` plus the block's part.
  [[nodiscard]] HWY_INLINE FloatVector add_to(FloatVector sums, InputFor<Format> input) const {
    return add_to(sums, input, weights_.dot(input));
  }

  /// A minimum meets only the sum of its group's activations.
  [[nodiscard]] HWY_INLINE FloatVector add_to(FloatVector sums, InputFor<Format> input,
                                              FloatVector dot) const {
    unroll<kMinimums>([&]<size_t kGroup>() {
      sums = hn::MulAdd(minimums_[kGroup], hn::Set(Floats(), input.sum(kGroup)), sums);
    });
    return hn::MulAdd(dot, hn::Set(Floats(), input.scale()), sums);
  }

 private:
  static constexpr size_t kMinimums = Format::kHasMinimums ? Format::kGroups : 0;

  Weights weights_;
  FloatVector minimums_[Format::kGroups];
};

}  // namespace lacuna::LACUNA_TIER
