// One token's activations for one block, as the integer kernels read them: 32 levels, and a head.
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

// See winograd.h. It needs 32 registers, and ARM's dot product runs on all the pipes.
#if defined(__AVX512VNNI__) || (defined(__aarch64__) && !defined(__ARM_FEATURE_DOTPROD))
#define LACUNA_HAS_WINOGRAD 1
#else
#define LACUNA_HAS_WINOGRAD 0
#endif
constexpr bool kHasWinograd = LACUNA_HAS_WINOGRAD != 0;

/// For Winograd's inner product, a level leaves room in its byte for a narrow weight's.
constexpr int largest_input_level(InputForm form) {
  return kHasWinograd && is_narrow(form) ? 128 - (1 << (kNarrowBits - 1)) : kLargestInputLevel;
}

/// What is taken from unsigned levels that would need more room than that.
constexpr int winograd_lowering(int largest_level) { return largest_level > 16 ? 16 : 0; }

/// The blocks that share a scale.
constexpr size_t blocks_of_scale(InputForm form) {
  return form == InputForm::gathered_long ? kLongGroups.group_cols / tiled::kBlockCols : 1;
}

struct BlockHead {
  float scale;
  int32_t offset_shares[1];
};

/// The sums of this head and the next are of scale x level.
struct NarrowHead {
  float scale;
  int32_t offset_shares[1];
  float sums[1];
  int32_t winograd_share;
};

struct HalvedHead {
  float scale;
  int32_t offset_shares[2];
  float sums[2];
};

template <InputForm kForm>
using HeadOf =
    std::conditional_t<kForm == InputForm::halved, HalvedHead,
                       std::conditional_t<kForm == InputForm::narrow, NarrowHead, BlockHead>>;

constexpr size_t head_bytes(InputForm form) {
  if (form == InputForm::halved) return sizeof(HalvedHead);
  return form == InputForm::narrow ? sizeof(NarrowHead) : sizeof(BlockHead);
}

template <InputForm kForm>
struct InputBlock {
  using Head = HeadOf<kForm>;

  /// The four levels of a dense step, in every lane.
  [[nodiscard]] HWY_INLINE OctetVector broadcast_step(size_t step) const {
    return hn::BitCast(Octets(), hn::Set(Words(), load_scalar<int32_t>(levels + 4 * step)));
  }

  [[nodiscard]] HWY_INLINE float scale() const { return load_scalar<float>(head); }

  [[nodiscard]] HWY_INLINE WordVector offset_share(size_t group) const {
    return share_at(offsetof(Head, offset_shares) + group * sizeof(int32_t));
  }

  [[nodiscard]] HWY_INLINE float sum(size_t group) const {
    return load_scalar<float>(head + offsetof(Head, sums) + group * sizeof(float));
  }

  [[nodiscard]] HWY_INLINE WordVector winograd_share() const {
    return share_at(offsetof(Head, winograd_share));
  }

  [[nodiscard]] HWY_INLINE WordVector share_at(size_t offset) const {
    return hn::Set(Words(), load_scalar<int32_t>(head + offset));
  }

  const uint8_t* levels;
  const uint8_t* head;
};

template <class Format>
using InputFor = InputBlock<Format::kFormat.input>;

}  // namespace lacuna::LACUNA_TIER
