// A block of weights in registers, and its dot product with a block of activations, with the
// instruction that adds two products of bytes into 16 bits.
#pragma once

#include "kernels/x86/sparse_step.h"

namespace lacuna::LACUNA_TIER {

constexpr InputLayout kInputLayout{
    .weight_offset = 8, .sums_in_pairs = true, .gathering = Gathering::with_negations};

/// A block takes 9 registers or more.
constexpr size_t kBlocksInRegisters = 1;
/// So in a batch, the registers hold the sums of some vectors of rows and some tokens instead.
constexpr size_t kTileGroupVectors = 2;
constexpr size_t kTileGroupTokens = 4;
/// Each format has its own loop, so one for each size of a group would be too much code.
constexpr bool kHasShortTileGroups = false;
constexpr bool kSumsTogether = true;

// What Highway 1.0.3 lacks.
using Pairs = hn::ScalableTag<int16_t>;
using PairVector = hn::Vec<Pairs>;
#if defined(__AVX2__)
#define LACUNA_X86(operation) _mm256_##operation
#else
#define LACUNA_X86(operation) _mm_##operation
#endif
/// Unsigned by signed bytes, summed in pairs. Only weights above 128 can saturate it.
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
  /// Centered levels are made unsigned by an offset: the input's, or a multiple of it. Its share
  /// serves a whole group, whose sum must then fit in 16 bits.
  static constexpr bool kHasOffset =
      Format::kCoding == Coding::offset &&
      Format::kGroupSteps * 2 * 127 * Format::kLargestLevel <= INT16_MAX;
  static constexpr int kOffset =
      kHasOffset ? static_cast<int>(larger(Format::kLargestLevel, kInputLayout.weight_offset)) : 0;
  /// An offset would saturate the pairs of large levels, so their sign moves to the activation.
  static constexpr bool kMovesSigns = !kHasOffset && Format::kCoding != Coding::from_zero;
  /// The steps that are summed in 16 bits. With an offset, wrapping on the way does no harm.
  static constexpr size_t kDepth =
      smaller(Format::kGroupSteps, INT16_MAX / (2 * 127 * Format::kLargestLevel));
  static_assert(Format::kGroupSteps % kDepth == 0);

 public:
  /// What `dot` must be multiplied by.
  static constexpr float kSumScale = 1;

  HWY_INLINE void load(const SpanScales& scales, const uint8_t* block, size_t row) {
    span_scales_ = scales.of_levels;
    unroll<Format::kGroups>([&]<size_t kGroup>() {
      const WordVector low = Format::template sub_scales<kGroup, false>(block, row);
      sub_scales_[kGroup] =
          hn::BitCast(Pairs(), hn::OrAnd(hn::ShiftLeft<16>(low), low, hn::Set(Words(), 0xFFFF)));
    });
    unroll<Format::kSteps>([&]<size_t kStep>() {
      if constexpr (Format::kIsSparse) {
        load_sparse_step<Format, kStep>(block, row, weights_[kStep], selectors_[kStep]);
      } else if constexpr (kMovesSigns) {
        selectors_[kStep] = Format::template levels<kStep>(block, row);
        weights_[kStep] = hn::Abs(selectors_[kStep]);
      } else {
        weights_[kStep] = Format::template levels<kStep, kOffset>(block, row);
      }
    });
  }

  /// For each row, the sum of scale x level x activation.
  [[nodiscard]] HWY_INLINE FloatVector dot(InputFor<Format> input) const {
    return scaled(level_sums(input));
  }

  /// The same without the span's scale.
  [[nodiscard]] HWY_INLINE WordVector level_sums(InputFor<Format> input) const {
    WordVector sums[1][1] = {{hn::Zero(Words())}};
    add_level_sums({this}, {input}, sums);
    return sums[0][0];
  }

  [[nodiscard]] HWY_INLINE FloatVector scaled(WordVector level_sums) const {
    return Format::times_scales(hn::ConvertTo(Floats(), level_sums), span_scales_);
  }

  /// For each of some tokens with each of some blocks, a step at a time. So a vector of weights is
  /// read once for all the tokens, and one of activations once for all the blocks.
  template <size_t kTokens, size_t kBlocks>
  static HWY_INLINE void add_level_sums(const WeightBlock* const (&blocks)[kBlocks],
                                        const InputFor<Format> (&inputs)[kTokens],
                                        WordVector (&totals)[kTokens][kBlocks]) {
    PairVector sums[kTokens][kBlocks];
    unroll<Format::kSteps>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
      unroll_both<kTokens, kBlocks>([&]<size_t kToken, size_t kBlock>() LACUNA_INLINE_LAMBDA {
        blocks[kBlock]->template add_step<kStep, (kTokens * kBlocks > 1)>(
            inputs[kToken], sums[kToken][kBlock], totals[kToken][kBlock]);
      });
    });
  }

 private:
  /// Every `kDepth` steps, `sums` moves on into `total`. Unless they are pinned, the compiler
  /// regroups the additions of several dots until they spill.
  template <size_t kStep, bool kIsPinned>
  HWY_INLINE void add_step(InputFor<Format> input, PairVector& sums, WordVector& total) const {
    constexpr size_t kGroup = kStep / Format::kGroupSteps;
    if constexpr (kStep % kDepth == 0) sums = start(input, kGroup);
    sums = hn::Add(sums, pairs<kStep>(input));
    if constexpr (kStep % kDepth == kDepth - 1) {
      total = hn::Add(total, multiply_pairs(sums, sub_scales_[kGroup]));
      if constexpr (kIsPinned) pin(total);
    } else if constexpr (kIsPinned) {
      pin(sums);
    }
  }

  static HWY_INLINE PairVector start(InputFor<Format> input, size_t group) {
    if constexpr (kHasOffset) {
      constexpr int kDoublings = __builtin_ctz(kOffset / kInputLayout.weight_offset);
      const PairVector share = hn::BitCast(Pairs(), input.offset_share(group));
      return kDoublings == 0 ? share : hn::ShiftLeft<kDoublings>(share);
    } else {
      return hn::Zero(Pairs());
    }
  }

  template <size_t kStep>
  [[nodiscard]] HWY_INLINE PairVector pairs(InputFor<Format> input) const {
    if constexpr (Format::kIsSparse) {
      return multiply_bytes(weights_[kStep], gather_step(input.levels, kStep, selectors_[kStep]));
    } else if constexpr (kMovesSigns) {
      return multiply_bytes(weights_[kStep],
                            times_sign(input.broadcast_step(kStep), selectors_[kStep]));
    } else {
      return multiply_bytes(weights_[kStep], input.broadcast_step(kStep));
    }
  }

  FloatVector span_scales_;
  PairVector sub_scales_[Format::kGroups];
  OctetVector weights_[Format::kSteps];
  OctetVector selectors_[Format::kSteps];
};

template <class Format>
using PanelWeights = WeightBlock<Format>;

}  // namespace lacuna::LACUNA_TIER
