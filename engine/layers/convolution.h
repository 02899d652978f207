#pragma once

#include "engine/layers/part.h"

namespace lacuna {

constexpr size_t kMaxTaps = 64;

/// A depthwise causal convolution, y[t] = sum over k of filter[k] x x[t - taps + 1 + k]. Its state
/// is the last inputs.
class Convolution {
 public:
  Convolution() = default;
  /// `bias` may be null.
  Convolution(size_t channels, size_t taps, const TensorName& filter, const TensorName* bias,
              PartBuilder& builder);

  /// Filters some channels of one token in place. Any one channel must get the rows in their order.
  void apply(const Kernels& kernels, const Row& row, size_t first_channel,
             std::span<float> x) const;

 private:
  [[nodiscard]] size_t history_size() const { return channels_ * (taps_ - 1); }

  size_t channels_ = 0;
  size_t taps_ = 0;
  std::vector<float> filter_;  ///< [taps][channels]
  std::vector<float> bias_;
  size_t history_ = 0;
};

}  // namespace lacuna
