// The dot product of a block, with the products that widen bytes to 16 bits.
#pragma once

#include "kernels/arm/signed_block.h"
#include "kernels/arm/widening.h"
#include "kernels/matmul/winograd.h"

namespace lacuna::LACUNA_TIER {

/// A block takes 9 registers, and GCC gives their halves as many again.
constexpr size_t kBlocksInRegisters = 1;
/// In a batch, a token's steps stay in the registers for so many vectors of rows.
constexpr size_t kTileGroupVectors = 4;
constexpr size_t kTileGroupTokens = 2;
/// Each format has its own loop, so one for each size of a group would be too much code.
constexpr bool kHasShortTileGroups = false;
constexpr bool kSumsTogether = false;

template <class Format>
class WeightBlock : public SignedBlock<Format> {
  static constexpr size_t kLargestProduct =
      (Format::kLargestLevel + SignedBlock<Format>::kOffset) * 127;
  /// The products that a 16-bit lane holds: all of a group's, or 2 of 128 x 127.
  static constexpr size_t kDepth =
      Format::kGroupSteps * kLargestProduct <= INT16_MAX ? Format::kGroupSteps : 2;

 public:
  /// For each row, the sum of scale x level x activation.
  [[nodiscard]] HWY_INLINE FloatVector dot(InputFor<Format> input) const {
    return this->scales().weigh([&]<size_t kGroup>()
                                    LACUNA_INLINE_LAMBDA { return level_sums<kGroup>(input); });
  }

  /// For a format whose blocks are one group.
  [[nodiscard]] HWY_INLINE FloatVector scaled(WordVector level_sums) const {
    return this->scales().weigh([&]<size_t>() LACUNA_INLINE_LAMBDA { return level_sums; });
  }

  /// For each row, the sum of level x activation over one group.
  template <size_t kGroup = 0>
  [[nodiscard]] HWY_INLINE WordVector level_sums(InputFor<Format> input) const {
    constexpr size_t kFirst = kGroup * Format::kGroupSteps;
    const int32x4_t sums = sum_widened<Format::kGroupSteps, kDepth>(
        [&](size_t step) { return this->weights(kFirst + step); },
        [&](size_t step) { return this->pick(input, kFirst + step); });
    return WordVector(this->start(input, kGroup) + sums);
  }
};

#if LACUNA_HAS_WINOGRAD

/// A panel's block of narrow weights, which are one group.
template <class Format>
class WinogradBlock {
 public:
  HWY_INLINE void load(const SpanScales& scales, const uint8_t* block, size_t row) {
    scales_.load(scales, block, row);
    unroll<8>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
      steps_[kStep] = Format::template levels<kStep, -kLowering>(block, row).raw;
    });
    shares_.find([this](size_t step) { return steps_[step]; });
  }

  [[nodiscard]] HWY_INLINE FloatVector dot(InputFor<Format> input) const {
    WordVector sums =
        shares_.sum([this](size_t step) { return steps_[step]; }, input, input.winograd_share());
    if constexpr (kLowering != 0) {
      const WordVector times = hn::Set(Words(), kLowering / kInputLayout.weight_offset);
      sums = hn::Sub(sums, hn::Mul(input.offset_share(0), times));
    }
    return scales_.weigh([&]<size_t>() LACUNA_INLINE_LAMBDA { return sums; });
  }

 private:
  static constexpr int kLowering = winograd_lowering(Format::kLargestLevel);

  GroupScales<Format> scales_;
  int8x16_t steps_[8];
  WinogradShares shares_;
};

template <class Format>
using PanelWeights = std::conditional_t<is_narrow(Format::kFormat.input), WinogradBlock<Format>,
                                        WeightBlock<Format>>;

#else

template <class Format>
using PanelWeights = WeightBlock<Format>;

#endif

}  // namespace lacuna::LACUNA_TIER
