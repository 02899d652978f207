// A block of sparse weights in registers, for a tier that adds four products of bytes to each lane.
// Its header defines `add_quads`, `kInputLayout` and `DenseBlock`, and then includes this.
#pragma once

#include "kernels/unpack/group_scales.h"

namespace lacuna::LACUNA_TIER {

/// The activations of a sparse step's slots.
template <size_t kStep, InputForm kForm>
HWY_INLINE OctetVector gather_step(InputBlock<kForm> input, OctetVector selectors) {
  constexpr size_t kFirst = kStep * 8 / kTableBytes * kTableBytes;
  return hn::TableLookupBytes(load_table(input.levels + kFirst), selectors);
}

struct SparseRows {
  static constexpr size_t kSteps = 4;

  template <class Format>
  HWY_INLINE void load(const uint8_t* block, size_t row) {
    WordVector offsets = hn::Zero(Words());
    unroll<kSteps>([&]<size_t kStep>() {
      weights[kStep] = Format::template levels<kStep>(block, row);
      selectors[kStep] = Format::template positions<kStep, kStep * 8 % kTableBytes>(block, row);
      if constexpr (kInputLayout.gathering == Gathering::from_zero) {
        offsets = add_quads(offsets, hn::Set(Octets(), -128), weights[kStep]);
      }
    });
    shares = hn::Neg(offsets);
  }

  WordVector shares;  ///< They take the activations' offset out of the sums.
  OctetVector weights[kSteps];
  OctetVector selectors[kSteps];
};

template <class Format>
class SparseBlock {
 public:
  /// What `dot` must be multiplied by.
  static constexpr float kSumScale = 1;

  HWY_INLINE void load(const SpanScales& scales, const uint8_t* block, size_t row) {
    scales_.load(scales, block, row);
    rows_.load<Format>(block, row);
  }

  /// For each row, the sum of scale x level x activation.
  [[nodiscard]] HWY_INLINE FloatVector dot(InputFor<Format> input) const {
    return scales_.weigh([&]<size_t>() LACUNA_INLINE_LAMBDA { return level_sums(input); });
  }

  /// The same without the scales.
  [[nodiscard]] HWY_INLINE WordVector level_sums(InputFor<Format> input) const {
    WordVector sums = rows_.shares;
    unroll<SparseRows::kSteps>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
      sums =
          add_quads(sums, gather_step<kStep>(input, rows_.selectors[kStep]), rows_.weights[kStep]);
    });
    return sums;
  }

 private:
  GroupScales<Format> scales_;
  SparseRows rows_;
};

template <class Format>
using WeightBlock = std::conditional_t<Format::kIsSparse, SparseBlock<Format>, DenseBlock<Format>>;

}  // namespace lacuna::LACUNA_TIER
