// ARM multiplies signed bytes by signed ones, so its dot products share one form of the weights.
#pragma once

#include "kernels/unpack/group_scales.h"

namespace lacuna::LACUNA_TIER {

constexpr InputLayout kInputLayout{
    .weight_offset = 8, .sums_in_pairs = false, .gathering = Gathering::plain};

/// A block of weights in registers.
template <class Format>
class SignedBlock {
 public:
  /// What `dot` must be multiplied by.
  static constexpr float kSumScale = 1;

  HWY_INLINE void load(const SpanScales& scales, const uint8_t* block, size_t row) {
    scales_.load(scales, block, row);
    unroll<Format::kSteps>([&]<size_t kStep>() {
      weights_[kStep] = Format::template levels<kStep, kOffset>(block, row);
      if constexpr (Format::kIsSparse) {
        positions_[kStep] = Format::template positions<kStep>(block, row);
      }
    });
  }

 protected:
  /// Codes that have the input's offset are used as they are, which saves a subtraction.
  static constexpr int kOffset =
      !Format::kIsSparse && level_of(Format::kFormat, 0) == -kInputLayout.weight_offset
          ? kInputLayout.weight_offset
          : 0;

  static HWY_INLINE int32x4_t start(InputFor<Format> input, size_t group) {
    if constexpr (kOffset != 0) return input.offset_share(group).raw;
    return vdupq_n_s32(0);
  }

  [[nodiscard]] HWY_INLINE int8x16_t weights(size_t step) const { return weights_[step].raw; }

  /// The activation of each slot.
  [[nodiscard]] HWY_INLINE int8x16_t pick(InputFor<Format> input, size_t step) const {
    if constexpr (!Format::kIsSparse) {
      return input.broadcast_step(step).raw;
    } else {
      const int8x8_t eight = vld1_s8(reinterpret_cast<const int8_t*>(input.levels) + 8 * step);
      const int8x16_t positions = positions_[step].raw;
#if defined(__aarch64__)
      return vqtbl1q_s8(vcombine_s8(eight, vdup_n_s8(0)), vreinterpretq_u8_s8(positions));
#else
      return vcombine_s8(vtbl1_s8(eight, vget_low_s8(positions)),
                         vtbl1_s8(eight, vget_high_s8(positions)));
#endif
    }
  }

  [[nodiscard]] HWY_INLINE const GroupScales<Format>& scales() const { return scales_; }

 private:
  GroupScales<Format> scales_;
  OctetVector weights_[Format::kSteps];
  OctetVector positions_[Format::kSteps];
};

}  // namespace lacuna::LACUNA_TIER
