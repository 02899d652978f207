// What a tier's dot products with the KV cache look like. Its own header defines `KeyDot` and
// `ValueDot`, with the members of PlainDot, and with
//
//   template <size_t kStep>
//   WordVector add(WordVector sums, const OctetVector (&stored)[kDepth], const uint8_t* factors);
//
// That adds `kDepth` steps from `kStep` on, of the four in the 16 bytes of `factors`. A *step* is
// four factors, and the four stored levels that they meet in each lane.
#pragma once

#include "kernels/matmul/input_block.h"

namespace lacuna::LACUNA_TIER {

/// Factors are rounded in fours of vectors, or in pairs for a query.
using FloatQuad = FloatVector[4];
using FloatPair = FloatVector[2];

/// For an instruction that cannot overflow.
template <int kLargestFactor>
struct PlainDot {
  static constexpr size_t kDepth = 1;
  /// The factors are scaled so that no lane of `reach` is over this.
  static constexpr float kLimit = kLargestFactor;

  /// For a query.
  static HWY_INLINE FloatVector reach(const FloatPair& factors) {
    return hn::Max(hn::Abs(factors[0]), hn::Abs(factors[1]));
  }
  /// For weights.
  static HWY_INLINE FloatVector reach(const FloatQuad& factors) {
    return hn::Max(hn::Max(factors[0], factors[1]), hn::Max(factors[2], factors[3]));
  }
};

/// The sum of four vectors: `pack_levels` makes steps of them that meet in one lane of 16 bits.
HWY_INLINE FloatVector sum_of(const FloatQuad& factors) {
  return hn::Add(hn::Add(factors[0], factors[1]), hn::Add(factors[2], factors[3]));
}

HWY_INLINE OctetVector broadcast_step(const uint8_t* factors, size_t step) {
  return hn::BitCast(Octets(), hn::Set(Words(), load_scalar<int32_t>(factors + 4 * step)));
}

/// The low byte of each lane. Each block of 16 gets a step from that block of each vector,
/// which is the order of x86's instructions.
HWY_INLINE OctetVector pack_levels(const WordVector (&levels)[4]) {
#if HWY_ARCH_X86
#if defined(__AVX512F__)
#define LACUNA_PACK(kind) _mm512_##kind
#elif defined(__AVX2__)
#define LACUNA_PACK(kind) _mm256_##kind
#else
#define LACUNA_PACK(kind) _mm_##kind
#endif
  const auto low = [&](size_t index) { return hn::And(levels[index], hn::Set(Words(), 255)).raw; };
  return OctetVector{LACUNA_PACK(packus_epi16)(LACUNA_PACK(packs_epi32)(low(0), low(1)),
                                               LACUNA_PACK(packs_epi32)(low(2), low(3)))};
#undef LACUNA_PACK
#else
  const hn::Repartition<int16_t, Words> pairs;
  const auto halve = [&](size_t first) {
    return hn::BitCast(Octets(), hn::ConcatEven(pairs, hn::BitCast(pairs, levels[first + 1]),
                                                hn::BitCast(pairs, levels[first])));
  };
  return hn::ConcatEven(Octets(), halve(2), halve(0));
#endif
}

}  // namespace lacuna::LACUNA_TIER
