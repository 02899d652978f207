// A block of weights in registers, and its dot product with a block of activations, on ARM.
#pragma once

#include "kernels/simd/unpack.h"

namespace lacuna::LACUNA_TIER {

/// The products of the low or the high 8 bytes start `sums`, or are added to it.
template <size_t kHalf, bool kStarts>
HWY_INLINE void multiply_half(int8x16_t a, int8x16_t b, int16x8_t& sums) {
#if defined(__aarch64__)
  // Given vget_high, GCC moves the half to a register of its own.
  if constexpr (kHalf == 1) {
    sums = kStarts ? vmull_high_s8(a, b) : vmlal_high_s8(sums, a, b);
    return;
  }
#endif
  const auto half = [](int8x16_t x) { return kHalf == 0 ? vget_low_s8(x) : vget_high_s8(x); };
  sums = kStarts ? vmull_s8(half(a), half(b)) : vmlal_s8(sums, half(a), half(b));
}

template <class Format>
class WeightBlock {
 public:
  static constexpr float kUnit = 1;

  HWY_INLINE void load(const uint8_t* block, size_t row) {
    scales_ = hn::ConvertTo(Floats(), Format::scales(block, row));
    unroll<Format::kSteps>([&]<size_t kStep>() {
      if constexpr (!Format::kIsInt4) {
        weights_[kStep] = Format::template plane<kStep>(block, row);
      } else if constexpr (Format::kIsSparse) {
        weights_[kStep] =
            hn::TableLookupBytes(sparse_int4_levels(), Format::template nibbles<kStep>(block, row));
      } else {
        weights_[kStep] = Format::template nibbles<kStep>(block, row);
      }
      if constexpr (Format::kIsSparse) {
        positions_[kStep] = Format::template positions<kStep>(block, row);
      }
    });
  }

  /// For each row, its block scale times the sum of level x activation.
  [[nodiscard]] HWY_INLINE FloatVector dot(const uint8_t* input, int32_t offset_share) const {
    const int32x4_t start = vdupq_n_s32(Format::kIsInt4 && !Format::kIsSparse ? offset_share : 0);
    return hn::Mul(hn::ConvertTo(Floats(), WordVector(sum(input, start))), scales_);
  }

 private:
  /// The activation of each slot.
  template <size_t kStep>
  [[nodiscard]] HWY_INLINE int8x16_t pick(const uint8_t* input) const {
    const auto* levels = reinterpret_cast<const int8_t*>(input);
    if constexpr (!Format::kIsSparse) {
      return hn::BitCast(Levels(), hn::Set(Words(), load_scalar<int32_t>(input + 4 * kStep))).raw;
    } else {
      const int8x8_t eight = vld1_s8(levels + 8 * kStep);
      const int8x16_t positions = positions_[kStep].raw;
#if defined(__aarch64__)
      return vqtbl1q_s8(vcombine_s8(eight, vdup_n_s8(0)), vreinterpretq_u8_s8(positions));
#else
      return vcombine_s8(vtbl1_s8(eight, vget_low_s8(positions)),
                         vtbl1_s8(eight, vget_high_s8(positions)));
#endif
    }
  }

#if defined(__ARM_FEATURE_DOTPROD)
  [[nodiscard]] HWY_INLINE int32x4_t sum(const uint8_t* input, int32x4_t sums) const {
    unroll<Format::kSteps>([&]<size_t kStep>() {
      if constexpr (Format::kIsSparse) {
        sums = vdotq_s32(sums, weights_[kStep].raw, pick<kStep>(input));
      } else {
        const int8x16_t sixteen = load_bytes(Levels(), input + kStep / 4 * 16).raw;
        sums = vdotq_laneq_s32(sums, weights_[kStep].raw, sixteen, kStep % 4);
      }
    });
    return sums;
  }
#else
  [[nodiscard]] HWY_INLINE int32x4_t sum(const uint8_t* input, int32x4_t start) const {
    // The products that a 16-bit lane holds: 2 of 128 x 127, or all 4 or 8 of a 4-bit type.
    constexpr size_t kDepth = Format::kIsInt4 ? Format::kSteps : 2;
    int32x4_t sums[2];  // Two lanes to a row.
    int16x8_t products[2];
    unroll<Format::kSteps>([&]<size_t kStep>() {
      const int8x16_t picked = pick<kStep>(input);
      unroll<2>([&]<size_t kHalf>() {
        multiply_half<kHalf, kStep % kDepth == 0>(weights_[kStep].raw, picked, products[kHalf]);
        if constexpr (kStep + 1 == kDepth) {
          sums[kHalf] = vpaddlq_s16(products[kHalf]);
        } else if constexpr ((kStep + 1) % kDepth == 0) {
          sums[kHalf] = vpadalq_s16(sums[kHalf], products[kHalf]);
        }
      });
    });
#if defined(__aarch64__)
    return start + vpaddq_s32(sums[0], sums[1]);
#else
    return start + vcombine_s32(vpadd_s32(vget_low_s32(sums[0]), vget_high_s32(sums[0])),
                                vpadd_s32(vget_low_s32(sums[1]), vget_high_s32(sums[1])));
#endif
  }
#endif

  FloatVector scales_;
  LevelVector weights_[Format::kSteps];
  LevelVector positions_[Format::kSteps];
};

}  // namespace lacuna::LACUNA_TIER
