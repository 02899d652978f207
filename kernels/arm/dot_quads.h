// The dot product of a block, with the instruction that adds four products of bytes to each lane.
#pragma once

#include "kernels/arm/signed_block.h"

namespace lacuna::LACUNA_TIER {

/// A block takes 9 registers.
constexpr size_t kBlocksInRegisters = 2;

template <class Format>
class WeightBlock : public SignedBlock<Format> {
 public:
  /// For each row, its block scale times the sum of level x activation.
  [[nodiscard]] HWY_INLINE FloatVector dot(const uint8_t* input, int32_t offset_share) const {
    int32x4_t sums = this->start(offset_share);
    unroll<Format::kSteps>([&]<size_t kStep>() {
      if constexpr (Format::kIsSparse) {
        sums = vdotq_s32(sums, this->weights(kStep), this->pick(input, kStep));
      } else {
        const int8x16_t sixteen = load_bytes(Octets(), input + kStep / 4 * 16).raw;
        sums = vdotq_laneq_s32(sums, this->weights(kStep), sixteen, kStep % 4);
      }
    });
    return this->scaled(sums);
  }
};

}  // namespace lacuna::LACUNA_TIER
