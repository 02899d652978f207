// The dot product of a block, with the instruction that adds four products of bytes to each lane.
#pragma once

#include "kernels/arm/quads.h"
#include "kernels/arm/signed_block.h"

namespace lacuna::LACUNA_TIER {

/// A block takes 9 registers.
constexpr size_t kBlocksInRegisters = 2;
/// A batch has the sums of so many vectors of rows and so many tokens in the registers, both those
/// of a block and the totals.
constexpr size_t kTileGroupVectors = 4;
constexpr size_t kTileGroupTokens = 3;
constexpr bool kHasShortTileGroups = true;

template <class Format>
class DenseBlock : public SignedBlock<Format> {
 public:
  /// For each row, the sum of scale x level x activation.
  [[nodiscard]] HWY_INLINE FloatVector dot(InputFor<Format> input) const {
    return this->scales().weigh([&]<size_t kGroup>() LACUNA_INLINE_LAMBDA {
      int32x4_t sums = this->start(input, kGroup);
      unroll<Format::kGroupSteps>([&]<size_t kWithin>() {
        constexpr size_t kStep = kGroup * Format::kGroupSteps + kWithin;
        const int8x16_t sixteen = load_bytes(Octets(), input.levels + kStep / 4 * 16).raw;
        sums = vdotq_laneq_s32(sums, this->weights(kStep), sixteen, kStep % 4);
      });
      return WordVector(sums);
    });
  }
};

}  // namespace lacuna::LACUNA_TIER

#include "kernels/matmul/sparse_quads.h"
