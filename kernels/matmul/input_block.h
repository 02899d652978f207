// One token's activations for one block, as the integer kernels read them: 32 levels within +-127,
// and a head.
#pragma once

#include "formats/weights/tiled.h"
#include "kernels/simd.h"

namespace lacuna::LACUNA_TIER {

using Octets = hn::ScalableTag<int8_t>;
using OctetVector = hn::Vec<Octets>;
using Words = hn::ScalableTag<int32_t>;
using WordVector = hn::Vec<Words>;

/// The activations that the shuffle of sparse weights picks from.
enum class Gathering {
  plain,
  from_zero,       ///< Each level plus 128.
  with_negations,  ///< A weight gives its sign to the shuffle: 8 levels, and then their negations.
};

/// What a tier's dot product wants of the quantized activations.
struct InputLayout {
  /// Dense weights may be used as unsigned numbers, level + this. The activations then bring that
  /// offset's *share* of the sum: the sum of their levels, times -weight_offset.
  int weight_offset;
  /// A share is two numbers of 16 bits, for the first two slots of the steps and for the last two.
  bool sums_in_pairs;
  Gathering gathering;
};

struct BlockHead {
  float scale;
  int32_t offset_share;
};

/// The head of InputForm::summed. Its sums are of scale x level.
struct SummedHead {
  float scale;
  float sum;
  float half_sums[2];
  int32_t half_offset_shares[2];
};

constexpr size_t head_bytes(InputForm form) {
  return form == InputForm::summed ? sizeof(SummedHead) : sizeof(BlockHead);
}

/// A view for the weights of one format, whose groups it follows.
template <class Format>
struct InputBlock {
  static constexpr bool kIsSummed = Format::kFormat.input == InputForm::summed;
  static_assert(kIsSummed == (Format::kHasMinimums || Format::kGroups == 2));

  /// The four levels of a dense step, in every lane.
  [[nodiscard]] HWY_INLINE OctetVector broadcast_step(size_t step) const {
    return hn::BitCast(Octets(), hn::Set(Words(), load_scalar<int32_t>(levels + 4 * step)));
  }

  [[nodiscard]] HWY_INLINE FloatVector scale() const {
    return hn::Set(Floats(), load_scalar<float>(head));
  }

  [[nodiscard]] HWY_INLINE WordVector offset_share(size_t group) const {
    static_assert(!kIsSummed || Format::kGroups == 2);
    const size_t offset = kIsSummed
                              ? offsetof(SummedHead, half_offset_shares) + group * sizeof(int32_t)
                              : offsetof(BlockHead, offset_share);
    return hn::Set(Words(), load_scalar<int32_t>(head + offset));
  }

  [[nodiscard]] HWY_INLINE FloatVector sum(size_t group) const {
    const size_t offset = Format::kGroups == 2
                              ? offsetof(SummedHead, half_sums) + group * sizeof(float)
                              : offsetof(SummedHead, sum);
    return hn::Set(Floats(), load_scalar<float>(head + offset));
  }

  const uint8_t* levels;
  const uint8_t* head;
};

}  // namespace lacuna::LACUNA_TIER
