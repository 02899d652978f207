#pragma once

#include "kernels/unpack/unpack.h"

namespace lacuna::LACUNA_TIER {

/// A block's scales as floats, for the dot products that sum each group in 32 bits.
template <class Format>
class GroupScales {
 public:
  HWY_INLINE void load(const SpanScales& scales, const uint8_t* block, size_t row) {
    unroll<Format::kGroups>([&]<size_t kGroup>() {
      scales_[kGroup] = Format::template group_scales<kGroup, false>(scales.of_levels, block, row);
    });
  }

  /// The total of scale x `sum<kGroup>()` over the groups.
  template <class Sum>
  [[nodiscard]] HWY_INLINE FloatVector weigh(const Sum& sum) const {
    const FloatVector first =
        hn::Mul(hn::ConvertTo(Floats(), sum.template operator()<0>()), scales_[0]);
    if constexpr (Format::kGroups == 1) {
      return first;
    } else {
      return hn::MulAdd(hn::ConvertTo(Floats(), sum.template operator()<1>()), scales_[1], first);
    }
  }

 private:
  FloatVector scales_[Format::kGroups];
};

}  // namespace lacuna::LACUNA_TIER
