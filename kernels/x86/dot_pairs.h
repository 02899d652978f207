// A block of weights in registers, and its dot product with a block of activations, with the
// instruction that adds two products of bytes into 16 bits.
#pragma once

#include "kernels/x86/sparse_step.h"

namespace lacuna::LACUNA_TIER {

constexpr InputLayout kInputLayout{
    .weight_offset = 8, .sums_in_pairs = true, .gathers_signs = true};

/// A block takes 9 registers or more.
constexpr size_t kBlocksInRegisters = 1;

// What Highway 1.0.3 lacks.
using Pairs = hn::ScalableTag<int16_t>;
using PairVector = hn::Vec<Pairs>;
#if defined(__AVX2__)
#define LACUNA_X86(operation) _mm256_##operation
#else
#define LACUNA_X86(operation) _mm_##operation
#endif
/// Unsigned by signed bytes, summed in pairs. 2 x 128 x 127 does not saturate.
HWY_INLINE PairVector multiply_bytes(OctetVector weights, OctetVector input) {
  return PairVector{LACUNA_X86(maddubs_epi16)(weights.raw, input.raw)};
}
HWY_INLINE WordVector multiply_pairs(PairVector a, PairVector b) {
  return WordVector{LACUNA_X86(madd_epi16)(a.raw, b.raw)};
}
HWY_INLINE OctetVector times_sign(OctetVector input, OctetVector signs) {
  return OctetVector{LACUNA_X86(sign_epi8)(input.raw, signs.raw)};
}
#undef LACUNA_X86

template <class Format>
class WeightBlock {
  /// Small dense levels are made unsigned by an offset. That would saturate the pairs of large
  /// ones, so their sign moves to the activation.
  static constexpr bool kHasOffset =
      !Format::kIsSparse && Format::kLargestLevel <= kInputLayout.weight_offset;
  /// Whether a whole block is summed in 16 bits. With the offset, a half ends within 32 x 8 x 127,
  /// and wrapping on the way does no harm.
  static constexpr bool kFitsPairs =
      kHasOffset || 2 * Format::kSteps * Format::kLargestLevel * 127 <= INT16_MAX;

 public:
  /// What `dot` must be multiplied by.
  static constexpr float kUnit = 1;

  HWY_INLINE void load(const uint8_t* block, size_t row) {
    const WordVector scales = Format::scales(block, row);
    scales_ = hn::BitCast(Pairs(),
                          hn::OrAnd(hn::ShiftLeft<16>(scales), scales, hn::Set(Words(), 0xFFFF)));
    unroll<Format::kSteps>([&]<size_t kStep>() {
      if constexpr (Format::kIsSparse) {
        load_sparse_step<Format, kStep>(block, row, weights_[kStep], selectors_[kStep]);
      } else if constexpr (kHasOffset) {
        weights_[kStep] = Format::template levels<kStep, kInputLayout.weight_offset>(block, row);
      } else {
        selectors_[kStep] = Format::template levels<kStep>(block, row);
        weights_[kStep] = hn::Abs(selectors_[kStep]);
      }
    });
  }

  /// For each row, its block scale times the sum of level x activation.
  [[nodiscard]] HWY_INLINE FloatVector dot(const uint8_t* input, int32_t offset_share) const {
    if constexpr (kFitsPairs) {
      PairVector sums = hn::BitCast(Pairs(), hn::Set(Words(), kHasOffset ? offset_share : 0));
      unroll<Format::kSteps>([&]<size_t kStep>() { sums = hn::Add(sums, pairs<kStep>(input)); });
      return hn::ConvertTo(Floats(), multiply_pairs(sums, scales_));
    } else {
      WordVector sums = hn::Zero(Words());
      unroll<Format::kSteps>([&]<size_t kStep>() {
        sums = hn::Add(sums, multiply_pairs(pairs<kStep>(input), scales_));
      });
      return hn::ConvertTo(Floats(), sums);
    }
  }

 private:
  template <size_t kStep>
  [[nodiscard]] HWY_INLINE PairVector pairs(const uint8_t* input) const {
    if constexpr (Format::kIsSparse) {
      return multiply_bytes(weights_[kStep], gather_step(input, kStep, selectors_[kStep]));
    } else if constexpr (kHasOffset) {
      return multiply_bytes(weights_[kStep], broadcast_step(input, kStep));
    } else {
      return multiply_bytes(weights_[kStep],
                            times_sign(broadcast_step(input, kStep), selectors_[kStep]));
    }
  }

  PairVector scales_;
  OctetVector weights_[Format::kSteps];
  OctetVector selectors_[Format::kSteps];
};

}  // namespace lacuna::LACUNA_TIER
