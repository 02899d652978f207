// A block of weights in registers, and its dot product with a block of activations, on x86.
#pragma once

#include "kernels/simd/unpack.h"

namespace lacuna::LACUNA_TIER {

// What Highway 1.0.3 lacks.
#if defined(__AVX512VNNI__)
constexpr bool kHasVnni = true;
/// Adds the four products of unsigned and signed bytes to each lane.
HWY_INLINE WordVector add_quads(WordVector sums, LevelVector weights, LevelVector input) {
  return WordVector{_mm512_dpbusd_epi32(sums.raw, weights.raw, input.raw)};
}
#else
constexpr bool kHasVnni = false;
using Pairs = hn::ScalableTag<int16_t>;
using PairVector = hn::Vec<Pairs>;
#if defined(__AVX2__)
#define LACUNA_X86(operation) _mm256_##operation
#else
#define LACUNA_X86(operation) _mm_##operation
#endif
/// Unsigned by signed bytes, summed in pairs. 2 x 128 x 127 does not saturate.
HWY_INLINE PairVector multiply_bytes(LevelVector weights, LevelVector input) {
  return PairVector{LACUNA_X86(maddubs_epi16)(weights.raw, input.raw)};
}
HWY_INLINE WordVector multiply_pairs(PairVector a, PairVector b) {
  return WordVector{LACUNA_X86(madd_epi16)(a.raw, b.raw)};
}
HWY_INLINE LevelVector times_sign(LevelVector input, LevelVector signs) {
  return LevelVector{LACUNA_X86(sign_epi8)(input.raw, signs.raw)};
}
#undef LACUNA_X86
#endif

template <class Format>
class WeightBlock {
 public:
  /// With VNNI a dense nibble is used in the high half of its byte, and so has int8's offset.
  static constexpr float kUnit = kHasVnni && Format::kIsInt4 && !Format::kIsSparse ? 1.0F / 16 : 1;

  HWY_INLINE void load(const uint8_t* block, size_t row) {
    load_scales(Format::scales(block, row));
    unroll<Format::kSteps>([&]<size_t kStep>() {
      if constexpr (Format::kIsSparse) {
        load_sparse<kStep>(block, row);
      } else {
        load_dense<kStep>(block, row);
      }
    });
  }

  /// For each row, its block scale times the sum of level x activation.
  [[nodiscard]] HWY_INLINE FloatVector dot(const uint8_t* input, int32_t offset_share) const {
#if defined(__AVX512VNNI__)
    WordVector sums = hn::Set(Words(), Format::kIsSparse ? 0 : offset_share);
    unroll<Format::kSteps>(
        [&]<size_t kStep>() { sums = add_quads(sums, weights_[kStep], pick<kStep>(input)); });
    return hn::Mul(hn::ConvertTo(Floats(), sums), scales_);
#else
    if constexpr (Format::kIsInt4) {
      // Dense: each half ends within 32 x 8 x 127, and wrapping on the way does no harm.
      PairVector sums =
          hn::BitCast(Pairs(), hn::Set(Words(), Format::kIsSparse ? 0 : offset_share));
      unroll<Format::kSteps>([&]<size_t kStep>() {
        sums = hn::Add(sums, multiply_bytes(weights_[kStep], pick<kStep>(input)));
      });
      return hn::ConvertTo(Floats(), multiply_pairs(sums, scales_));
    } else {
      WordVector sums = hn::Zero(Words());
      unroll<Format::kSteps>([&]<size_t kStep>() {
        const PairVector pairs = multiply_bytes(weights_[kStep], pick<kStep>(input));
        sums = hn::Add(sums, multiply_pairs(pairs, scales_));
      });
      return hn::ConvertTo(Floats(), sums);
    }
#endif
  }

 private:
  template <size_t kStep>
  HWY_INLINE void load_dense(const uint8_t* block, size_t row) {
    const LevelVector plane = Format::template plane<kStep>(block, row);
    if constexpr (kHasVnni && Format::kIsInt4) {
      const auto raised = hn::BitCast(Levels(), hn::ShiftLeft<4>(hn::BitCast(Words(), plane)));
      weights_[kStep] = hn::And(kStep % 2 == 0 ? raised : plane, hn::Set(Levels(), -16));
    } else if constexpr (kHasVnni) {
      weights_[kStep] = hn::Xor(plane, hn::Set(Levels(), -128));
    } else if constexpr (Format::kIsInt4) {
      weights_[kStep] = Format::template nibbles<kStep>(block, row);
    } else {
      // An offset would saturate the pairs, so the sign moves to the activation.
      weights_[kStep] = hn::Abs(plane);
      selectors_[kStep] = plane;
    }
  }

  template <size_t kStep>
  HWY_INLINE void load_sparse(const uint8_t* block, size_t row) {
    LevelVector signs;
    if constexpr (Format::kIsInt4) {
      signs = Format::template nibbles<kStep>(block, row);
      weights_[kStep] = hn::TableLookupBytes(hn::Abs(sparse_int4_levels()), signs);
    } else {
      const LevelVector plane = Format::template plane<kStep>(block, row);
      weights_[kStep] = hn::Abs(plane);
      signs = Format::template shift_down<4>(plane);
    }
    selectors_[kStep] =
        hn::OrAnd(Format::template positions<kStep>(block, row), signs, hn::Set(Levels(), 8));
  }

  /// The activation of each slot.
  template <size_t kStep>
  [[nodiscard]] HWY_INLINE LevelVector pick(const uint8_t* input) const {
    if constexpr (Format::kIsSparse) {
      const auto* table = reinterpret_cast<const int8_t*>(input) + 16 * kStep;
      return hn::TableLookupBytes(hn::LoadDup128(Levels(), table), selectors_[kStep]);
    }
    const auto four =
        hn::BitCast(Levels(), hn::Set(Words(), load_scalar<int32_t>(input + 4 * kStep)));
#if !defined(__AVX512VNNI__)
    if constexpr (!Format::kIsInt4) return times_sign(four, selectors_[kStep]);
#endif
    return four;
  }

#if defined(__AVX512VNNI__)
  HWY_INLINE void load_scales(WordVector scales) { scales_ = hn::ConvertTo(Floats(), scales); }
  FloatVector scales_;
#else
  HWY_INLINE void load_scales(WordVector scales) {
    scales_ = hn::BitCast(Pairs(),
                          hn::OrAnd(hn::ShiftLeft<16>(scales), scales, hn::Set(Words(), 0xFFFF)));
  }
  PairVector scales_;
#endif
  LevelVector weights_[Format::kSteps];
  LevelVector selectors_[Format::kSteps];
};

}  // namespace lacuna::LACUNA_TIER
