// A block of sparse weights in registers, for a tier that adds four products of bytes to each lane.
// Its header defines `add_quads`, `copy_of`, `kInputLayout` and `DenseBlock`, and then includes
// this.
//
// A shuffle and a dot product stand for two dot products of dense weights. Where both take the same
// pipes of the CPU, all that can be won is in the rest, so that is kept short: one shuffle table
// serves two steps, and a sum becomes a scaled float in one operation.
#pragma once

#include "kernels/unpack/unpack.h"

namespace lacuna::LACUNA_TIER {

template <class Format>
class SparseBlock {
 public:
  /// What `dot` must be multiplied by.
  static constexpr float kSumScale = 1;

  HWY_INLINE void load(const SpanScales& scales, const uint8_t* block, size_t row) {
    WordVector offsets = hn::Zero(Words());
    unroll<Format::kSteps>([&]<size_t kStep>() {
      weights_[kStep] = Format::template levels<kStep>(block, row);
      selectors_[kStep] = Format::template positions<kStep, kStep % 2 * 8>(block, row);
      if constexpr (kInputLayout.gathering == Gathering::from_zero) {
        offsets = add_quads(offsets, hn::Set(Octets(), -128), weights_[kStep]);
      }
    });
    shares_ = hn::Neg(offsets);
    start_ = hn::Add(hn::BitCast(Words(), hn::Set(Floats(), kPedestal)), shares_);
    sub_scales_ = Format::template group_scales<0, false>(scales.of_levels, block, row);
    pedestals_ = hn::Mul(sub_scales_, hn::Set(Floats(), -kPedestal));
  }

  /// For each row, the sum of scale x level x activation.
  [[nodiscard]] HWY_INLINE FloatVector dot(InputBlock<Format> input) const {
    FloatVector result[1][1];
    dots({this}, {input}, result);
    return result[0][0];
  }

  /// The same for each of some tokens with each of some blocks. They take turns, since each step
  /// waits for the last of its own sum.
  template <size_t kTokens, size_t kBlocks>
  static HWY_INLINE void dots(const SparseBlock* const (&blocks)[kBlocks],
                              const InputBlock<Format> (&inputs)[kTokens],
                              FloatVector (&results)[kTokens][kBlocks]) {
    constexpr size_t kDots = kTokens * kBlocks;
    // For one sum, the pedestal takes longer to prepare than it saves. The bits are the same.
    constexpr bool kHasPedestal = kDots > 1;
    WordVector sums[kDots];
    unroll<Format::kSteps * kDots>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
      constexpr size_t kStep = kIndex / kDots;
      constexpr size_t kDot = kIndex % kDots;
      const SparseBlock& block = *blocks[kDot % kBlocks];
      const auto* sixteen = reinterpret_cast<const int8_t*>(inputs[kDot / kBlocks].levels);
      const OctetVector picked = hn::TableLookupBytes(
          hn::LoadDup128(Octets(), sixteen + kStep / 2 * 16), block.selectors_[kStep]);
      if constexpr (kStep == 0) sums[kDot] = kHasPedestal ? copy_of(block.start_) : block.shares_;
      sums[kDot] = add_quads(sums[kDot], picked, block.weights_[kStep]);
    });
    unroll<kDots>([&]<size_t kDot>() LACUNA_INLINE_LAMBDA {
      const SparseBlock& block = *blocks[kDot % kBlocks];
      FloatVector& result = results[kDot / kBlocks][kDot % kBlocks];
      if constexpr (kHasPedestal) {
        result = hn::MulAdd(hn::BitCast(Floats(), sums[kDot]), block.sub_scales_,
                            copy_of(block.pedestals_));
      } else {
        result = hn::Mul(hn::ConvertTo(Floats(), sums[kDot]), block.sub_scales_);
      }
    });
  }

 private:
  /// An integer that is added to this float's bits is added to its value, as long as it is under
  /// 2^22. A sub-scale times this is exact, so a fused operation takes it out again without loss.
  static constexpr float kPedestal = 0x1.8p23F;
  static_assert(Format::kGroups == 1 && !Format::kHasSpanScales);

  WordVector shares_;  ///< They take the activations' offset out of the sums.
  WordVector start_;
  FloatVector sub_scales_;
  FloatVector pedestals_;
  OctetVector weights_[Format::kSteps];
  OctetVector selectors_[Format::kSteps];
};

template <class Format>
using WeightBlock = std::conditional_t<Format::kIsSparse, SparseBlock<Format>, DenseBlock<Format>>;

}  // namespace lacuna::LACUNA_TIER
