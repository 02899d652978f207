#pragma once

#include "engine/layers/convolution.h"

namespace lacuna {

/// LFM2's mixer: output(c * convolution(b * x)), where (b, c, x) = input(h).
struct ShortConvolutionSpec {
  size_t taps = 0;        ///< conv_L_cache
  bool has_bias = false;  ///< In the convolution and in both projections.

  bool operator==(const ShortConvolutionSpec&) const = default;
  [[nodiscard]] auto fields() const { return std::tie(taps, has_bias); }
  [[nodiscard]] std::unique_ptr<Part> build(PartBuilder& builder) const;
};

}  // namespace lacuna
