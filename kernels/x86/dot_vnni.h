// A block of weights in registers, and its dot product with a block of activations, with the
// instruction that adds four products of bytes to each lane.
#pragma once

#include "kernels/unpack/group_scales.h"
#include "kernels/x86/quads.h"

namespace lacuna::LACUNA_TIER {

constexpr InputLayout kInputLayout{
    .weight_offset = 128, .sums_in_pairs = false, .gathering = Gathering::from_zero};

/// A dense block takes 9 registers, and a sparse one 11.
constexpr size_t kBlocksInRegisters = kRegisters / 16;
/// A batch has the sums of so many vectors of rows and so many tokens in the registers, both those
/// of a block and the totals.
constexpr size_t kTileGroupVectors = 2;
constexpr size_t kTileGroupTokens = kRegisters == 32 ? 6 : 3;
constexpr bool kHasShortTileGroups = true;

template <class Format>
class DenseBlock {
  /// Levels that have a sign are made unsigned by an offset.
  static constexpr bool kHasOffset = Format::kCoding != Coding::from_zero;
  /// A centered code is used at the top of its byte, where every width has the offset 128.
  static constexpr unsigned kRaise =
      Format::kCoding == Coding::offset ? 8 - Format::kFormat.bits : 0;

 public:
  /// What `dot` must be multiplied by.
  static constexpr float kSumScale = 1.0F / (1 << kRaise);

  HWY_INLINE void load(const SpanScales& scales, const uint8_t* block, size_t row) {
    scales_.load(scales, block, row);
    unroll<Format::kSteps>([&]<size_t kStep>() {
      if constexpr (Format::kCoding == Coding::offset || !kHasOffset) {
        weights_[kStep] = Format::template codes<kStep, kRaise>(block, row);
      } else {
        weights_[kStep] = Format::template levels<kStep, kInputLayout.weight_offset>(block, row);
      }
    });
  }

  /// For each row, the sum of scale x level x activation.
  [[nodiscard]] HWY_INLINE FloatVector dot(InputFor<Format> input) const {
    return scales_.weigh([&]<size_t kGroup>() LACUNA_INLINE_LAMBDA {
      WordVector sums = hn::Zero(Words());
      if constexpr (kHasOffset) sums = input.offset_share(kGroup);
      unroll<Format::kGroupSteps>([&]<size_t kWithin>() {
        constexpr size_t kStep = kGroup * Format::kGroupSteps + kWithin;
        sums = add_quads(sums, weights_[kStep], input.broadcast_step(kStep));
      });
      return sums;
    });
  }

 private:
  GroupScales<Format> scales_;
  OctetVector weights_[Format::kSteps];
};

}  // namespace lacuna::LACUNA_TIER

#include "kernels/matmul/sparse_quads.h"
