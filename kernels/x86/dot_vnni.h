// A block of weights in registers, and its dot product with a block of activations, with the
// instruction that adds four products of bytes to each lane.
#pragma once

#include "kernels/x86/sparse_step.h"

namespace lacuna::LACUNA_TIER {

constexpr InputLayout kInputLayout{
    .weight_offset = 128, .sums_in_pairs = false, .gathers_signs = true};

/// A block takes 9 registers.
constexpr size_t kBlocksInRegisters = kRegisters / 16;

/// Unsigned by signed bytes. Highway 1.0.3 lacks this.
HWY_INLINE WordVector add_quads(WordVector sums, OctetVector weights, OctetVector input) {
  return WordVector{_mm512_dpbusd_epi32(sums.raw, weights.raw, input.raw)};
}

template <class Format>
class WeightBlock {
  /// A dense code is used at the top of its byte, where every width has the offset 128.
  static constexpr unsigned kRaise = Format::kIsSparse ? 0 : 8 - Format::kFormat.bits;

 public:
  /// What `dot` must be multiplied by.
  static constexpr float kUnit = 1.0F / (1 << kRaise);

  HWY_INLINE void load(const uint8_t* block, size_t row) {
    scales_ = hn::ConvertTo(Floats(), Format::scales(block, row));
    unroll<Format::kSteps>([&]<size_t kStep>() {
      if constexpr (Format::kIsSparse) {
        load_sparse_step<Format, kStep>(block, row, weights_[kStep], selectors_[kStep]);
      } else if constexpr (Format::kCoding == Coding::offset) {
        weights_[kStep] = Format::template codes<kStep, kRaise>(block, row);
      } else {
        weights_[kStep] = Format::template levels<kStep, kInputLayout.weight_offset>(block, row);
      }
    });
  }

  /// For each row, its block scale times the sum of level x activation.
  [[nodiscard]] HWY_INLINE FloatVector dot(const uint8_t* input, int32_t offset_share) const {
    WordVector sums = hn::Set(Words(), Format::kIsSparse ? 0 : offset_share);
    unroll<Format::kSteps>([&]<size_t kStep>() {
      sums = add_quads(sums, weights_[kStep],
                       Format::kIsSparse ? gather_step(input, kStep, selectors_[kStep])
                                         : broadcast_step(input, kStep));
    });
    return hn::Mul(hn::ConvertTo(Floats(), sums), scales_);
  }

 private:
  FloatVector scales_;
  OctetVector weights_[Format::kSteps];
  OctetVector selectors_[Format::kSteps];
};

}  // namespace lacuna::LACUNA_TIER
