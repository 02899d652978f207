// Winograd's inner product, with the products that widen bytes to 16 bits. See matmul/winograd.h.
//
// The sums wrap on the way. A row has two, for the first two slots of the steps and for the last
// two, and with the shares they fit again.
#pragma once

#include "kernels/arm/widening.h"

namespace lacuna::LACUNA_TIER {

/// The sums of `first(step)` x `second(step)` over the pairs.
HWY_INLINE int16x8_t sum_paired_products(const auto& first, const auto& second) {
  int16x8_t halves[2];
  unroll_both<4, 2>([&]<size_t kStep, size_t kHalf>() LACUNA_INLINE_LAMBDA {
    multiply_half<kHalf, kStep == 0>(first(kStep), second(kStep), halves[kHalf]);
  });
  return vpaddq_s16(halves[0], halves[1]);
}

HWY_INLINE int32_t winograd_share(const uint8_t* levels) {
  const int8x16_t first = load_bytes(Octets(), levels).raw;
  const int8x16_t second = load_bytes(Octets(), levels + 16).raw;
  int16x8_t products;
  multiply_half<0, true>(first, second, products);
  multiply_half<1, false>(first, second, products);
  const int16x4_t steps = vadd_s16(vget_low_s16(products), vget_high_s16(products));
  return vget_lane_s32(vreinterpret_s32_s16(vneg_s16(vpadd_s16(steps, steps))), 0);
}

/// A vector of rows' shares. `weights(step)` gives levels within -16 to 15.
class WinogradShares {
 public:
  HWY_INLINE void find(const auto& weights) {
    shares_ = sum_paired_products(weights, [&](size_t step) { return weights(step + 4); });
  }

  /// For each row, the sum of level x activation over the block.
  [[nodiscard]] HWY_INLINE WordVector sum(const auto& weights, const auto& input,
                                          WordVector share_of_token) const {
    OctetVector joined[8];
    unroll<8>([&]<size_t kStep>() { joined[kStep].raw = weights(kStep ^ 4); });
    unroll<8>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
      joined[kStep] = hn::Add(joined[kStep], input.broadcast_step(kStep));
    });
    const int16x8_t products =
        sum_paired_products([&](size_t step) { return joined[step].raw; },
                            [&](size_t step) { return joined[step + 4].raw; });
    const int16x8_t shares = vsubq_s16(vreinterpretq_s16_s32(share_of_token.raw), shares_);
    return WordVector(vpaddlq_s16(vaddq_s16(products, shares)));
  }

 private:
  int16x8_t shares_;
};

}  // namespace lacuna::LACUNA_TIER
