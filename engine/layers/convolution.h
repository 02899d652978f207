#pragma once

#include <algorithm>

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

  /// Calls `body(row, first_channel, channels)` on the threads, with the rows in their order for
  /// any one channel.
  template <class Body>
  void for_channel_ranges(ThreadPool& pool, size_t rows, const Body& body) const {
    pool.for_each(divide_up(channels_, kChannelsAtOnce), [&](size_t range) {
      const size_t first = range * kChannelsAtOnce;
      const size_t count = std::min(kChannelsAtOnce, channels_ - first);
      for (size_t row = 0; row < rows; ++row) body(row, first, count);
    });
  }

  /// Filters some channels of one token in place.
  void apply(const Kernels& kernels, const Row& row, size_t first_channel,
             std::span<float> x) const;

 private:
  /// Their filters and history stay in the first-level cache.
  static constexpr size_t kChannelsAtOnce = 256;

  [[nodiscard]] size_t history_size() const { return channels_ * (taps_ - 1); }

  size_t channels_ = 0;
  size_t taps_ = 0;
  std::vector<float> filter_;  ///< [taps][channels]
  std::vector<float> bias_;
  size_t history_ = 0;
};

}  // namespace lacuna
