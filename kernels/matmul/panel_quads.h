// A block of a panel of tiles, for a tier that adds four products of bytes to each lane. Formats
// that unpack to the same shape share one loop.
#pragma once

#include "kernels/matmul/plain_panel.h"
#include "kernels/matmul/quantized_input.h"

namespace lacuna::LACUNA_TIER {

/// Sums start from the bits of this float, the *pedestal*. An integer under 2^22 that is added to
/// those is added to its value, which saves a conversion. A scale times it is exact, so a fused
/// multiply-add takes it out again without loss.
constexpr int32_t kPedestalBits = __builtin_bit_cast(int32_t, kRounder);

template <size_t kTokens>
using BlockSums = WordVector[kTokens][kTileGroupVectors];

/// Turns a block's sums into floats, with the roundings of BlockRows.
template <InputForm kForm, bool kHasMinimums>
class PanelScales : public PlainPanel {
 public:
  static constexpr InputForm kInput = kForm;
  static constexpr size_t kGroups = kForm == InputForm::halved ? 2 : 1;
  static constexpr size_t kVectors = kTileGroupVectors;
  static constexpr bool kHasRoomForSums = true;

 protected:
  template <class Format>
  HWY_INLINE void unpack_scales(size_t vector, const SpanScales& of_span, const uint8_t* block,
                                size_t row) {
    unroll<kGroups>([&]<size_t kGroup>() LACUNA_INLINE_LAMBDA {
      scales_[kGroup][vector] =
          Format::template group_scales<kGroup, false>(of_span.of_levels, block, row);
      if constexpr (kHasMinimums) {
        scales_[kGroups + kGroup][vector] =
            Format::template group_scales<kGroup, true>(of_span.of_minimums, block, row);
      }
    });
    pedestals_[vector] = hn::Mul(scales_[0][vector], hn::Set(Floats(), -kRounder));
  }

  /// Only the first group's sums have a pedestal.
  template <size_t kTokens>
  HWY_INLINE void add_sums(const BlockSums<kTokens> (&sums)[kGroups], InputBlock<kForm> input,
                           FloatVector (*totals)[kTileGroupVectors]) const {
    const Floats d;
    unroll_both<kTokens, kTileGroupVectors>(
        [&]<size_t kToken, size_t kVector>() LACUNA_INLINE_LAMBDA {
          const InputBlock<kForm> own = input + kToken;
          FloatVector dot = hn::MulAdd(hn::BitCast(d, sums[0][kToken][kVector]),
                                       scales_[0][kVector], copy_of(pedestals_[kVector]));
          if constexpr (kGroups == 2) {
            dot = hn::MulAdd(hn::ConvertTo(d, sums[1][kToken][kVector]), scales_[1][kVector], dot);
          }
          FloatVector& total = totals[kToken][kVector];
          unroll<kHasMinimums ? kGroups : 0>([&]<size_t kGroup>() LACUNA_INLINE_LAMBDA {
            total = add_multiple(scales_[kGroups + kGroup][kVector], own.sum(kGroup), total);
          });
          total = add_multiple(dot, own.scale(), total);
          pin(total);
        });
  }

 private:
  /// Those of the minimums follow the others.
  FloatVector scales_[kGroups * (kHasMinimums ? 2 : 1)][kTileGroupVectors];
  FloatVector pedestals_[kTileGroupVectors];
};

template <InputForm kForm, bool kHasMinimums>
class DensePanelBlock : public PanelScales<kForm, kHasMinimums> {
  static constexpr size_t kGroups = PanelScales<kForm, kHasMinimums>::kGroups;
  static constexpr size_t kGroupSteps = 8 / kGroups;

 public:
  template <class Format>
  HWY_INLINE void unpack(size_t vector, const SpanScales& scales, const uint8_t* block,
                         size_t row) {
    // Storing each at once would make the compiler read the planes again.
    OctetVector steps[8];
    unroll<8>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
      steps[kStep] = Format::template levels<kStep, kByteOffset>(block, row);
    });
    this->template unpack_scales<Format>(vector, scales, block, row);
    unroll<8>([&]<size_t kStep>() { steps_[kStep][vector] = steps[kStep]; });
  }

  /// Two groups have twice the sums, and so take half of the tokens at a time.
  template <size_t kTokens>
  HWY_INLINE void add(InputBlock<kForm> input, FloatVector (*totals)[kTileGroupVectors]) const {
    constexpr size_t kNow = smaller(kTokens, divide_up(kTileGroupTokens, kGroups));
    BlockSums<kNow> sums[kGroups];
    unroll<8>([&]<size_t kTurn>() LACUNA_INLINE_LAMBDA {
      constexpr size_t kGroup = kTurn % kGroups;
      constexpr size_t kStep = kGroup * kGroupSteps + kTurn / kGroups;
      OctetVector weights[kTileGroupVectors];
      unroll<kTileGroupVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
        weights[kVector] = steps_[kStep][kVector];
        pin(weights[kVector]);
      });
      unroll_both<kNow, kTileGroupVectors>(
          [&]<size_t kToken, size_t kVector>() LACUNA_INLINE_LAMBDA {
            WordVector& sum = sums[kGroup][kToken][kVector];
            if constexpr (kTurn < kGroups) sum = start<kGroup>(input + kToken);
            add_step_quads<kStep>(weights[kVector], input + kToken, sum);
          });
    });
    this->add_sums(sums, input, totals);
    if constexpr (kNow < kTokens) add<kTokens - kNow>(input + kNow, totals + kNow);
  }

 private:
  template <size_t kGroup>
  static HWY_INLINE WordVector start(InputBlock<kForm> input) {
    const WordVector pedestal = hn::Set(Words(), kGroup == 0 ? kPedestalBits : 0);
    if constexpr (kByteOffset == 0) return copy_of(pedestal);
    return hn::Add(pedestal, input.offset_share(kGroup));
  }

  OctetVector steps_[8][kTileGroupVectors];
};

/// A shuffle and a dot product stand for two dot products of dense weights.
template <InputForm kForm>
class SparsePanelBlock : public PanelScales<kForm, false> {
 public:
  static constexpr size_t kBlocks = blocks_of_scale(kForm);

  template <class Format>
  HWY_INLINE void unpack(size_t vector, const SpanScales& scales, const uint8_t* block,
                         size_t row) {
    SparseRows rows;
    rows.load<Format>(block, row);
    rows.shares = hn::Add(rows.shares, hn::Set(Words(), kPedestalBits / int32_t{kSharingBlocks}));
    this->template unpack_scales<Format>(vector, scales, block, row);
    rows_[vector] = rows;
  }

  template <size_t kTokens>
  HWY_INLINE void add(InputBlock<kForm> input, FloatVector (*totals)[kTileGroupVectors]) const {
    BlockSums<kTokens> sums[1];
    unroll_both<kBlocks, SparseRows::kSteps>(
        [&]<size_t kBlock, size_t kStep>() LACUNA_INLINE_LAMBDA {
          unroll_both<kTokens, kTileGroupVectors>(
              [&]<size_t kToken, size_t kVector>() LACUNA_INLINE_LAMBDA {
                const SparseRows& rows = this[kBlock].rows_[kVector];
                const InputBlock<kForm> own = input + (kBlock * kTokens + kToken);
                WordVector& sum = sums[0][kToken][kVector];
                if constexpr (kBlock == 0 && kStep == 0) sum = start(kVector);
                sum = add_quads(sum, gather_step<kStep>(own, rows.selectors[kStep]),
                                rows.weights[kStep]);
              });
          // Else the compiler would keep the tables for the next step, and spill the sums.
          __asm__ volatile("" : : : "memory");
        });
    this->add_sums(sums, input, totals);
  }

 private:
  /// Those whose shares the sums start from. Each has its part of the pedestal.
  static constexpr size_t kSharingBlocks =
      kInputLayout.gathering == Gathering::from_zero ? kBlocks : 1;

  [[nodiscard]] HWY_INLINE WordVector start(size_t vector) const {
    WordVector shares = copy_of(rows_[vector].shares);
    unroll<kSharingBlocks - 1>([&]<size_t kBlock>() LACUNA_INLINE_LAMBDA {
      shares = hn::Add(shares, this[1 + kBlock].rows_[vector].shares);
    });
    return shares;
  }

  SparseRows rows_[kTileGroupVectors];
};

template <class Format>
using PanelBlock = std::conditional_t<Format::kIsSparse, SparsePanelBlock<Format::kFormat.input>,
                                      DensePanelBlock<Format::kFormat.input, Format::kHasMinimums>>;

}  // namespace lacuna::LACUNA_TIER
