// A panel of rotated weights of 8 bits, with the instruction that adds two products into 16 bits.
// row_dot_pairs.h defines what it needs, and then includes this.
//
// The worst case would need each step widened. But rotated numbers are nearly normal, so the 8
// products of half a block nearly always fit, and by Cauchy and Schwarz their two norms prove that.
#pragma once

namespace lacuna::LACUNA_TIER {

template <>
struct PanelDot<8> : PlainPanel {
  /// With it, a pair may saturate in a risky step. To give back what was lost there is cheaper than
  /// to move the signs in every step.
  static constexpr int kOffset = 128;
  static constexpr int kOffsetOfRow = 0;

  /// Notes half the largest squared norm that the weights of each sum have in any row.
  HWY_INLINE void arrange(OctetVector (&steps)[rotated::kSteps], size_t vector) {
    const hn::RebindToUnsigned<Pairs> d;
    hn::Vec<decltype(d)> halves[] = {hn::Zero(d), hn::Zero(d)};
    unroll<rotated::kSteps>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
      const OctetVector sizes = hn::Abs(without_offset(steps[kStep]));
      // Only in the negative does a size of 128 fit a signed byte.
      const PairVector negated = multiply_bytes(sizes, hn::Neg(sizes));
      auto& half = halves[kStep / kDepth];
      half = hn::SaturatedAdd(half, hn::BitCast(d, hn::Neg(negated)));
    });
    unroll<2>([&]<size_t kHalf>() LACUNA_INLINE_LAMBDA {
      auto tops = hn::BitCast(Pairs(), hn::ShiftRight<1>(halves[kHalf]));
      if (vector != 0) tops = hn::Max(tops, hn::BitCast(Pairs(), hn::Set(Words(), norms_[kHalf])));
      unroll<__builtin_ctz(kLanes)>([&]<size_t kStage>() LACUNA_INLINE_LAMBDA {
        const Words words;
        const auto partners =
            hn::IndicesFromVec(words, hn::Xor(lane_numbers(words), hn::Set(words, 1 << kStage)));
        tops = hn::Max(
            tops, hn::BitCast(Pairs(), hn::TableLookupLanes(hn::BitCast(words, tops), partners)));
      });
      norms_[kHalf] = hn::GetLane(hn::BitCast(Words(), tops));
    });
  }

  template <size_t kTokens, class Block>
  static HWY_INLINE void add(const Block* block, RowInput input,
                             WordVector (&sums)[kTokens][kGroupVectors]) {
    add_in_pairs<kOffset, kDepth>(block, input, sums,
                                  [](size_t /*vector*/, PairVector pairs)
                                      LACUNA_INLINE_LAMBDA { return widen_pairs(pairs); });
    uint64_t any_doubts = 0;
    unroll<kTokens>([&]<size_t kToken>() { any_doubts |= block->doubts(input + kToken); });
    if (HWY_UNLIKELY(any_doubts != 0)) block->mend_wrapping(block->vectors, input, kTokens, sums);
    unroll<kTokens>([&]<size_t kToken>() LACUNA_INLINE_LAMBDA {
      const RowInput own = input + kToken;
      for (uint32_t risky = own.note(kRiskySteps); HWY_UNLIKELY(risky != 0); risky &= risky - 1) {
        const size_t step = __builtin_ctz(risky);
        unroll<kGroupVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
          const OctetVector weights = block->vectors[step][kVector];
          WordVector& sum = sums[kToken][kVector];
          sum = hn::Add(sum, lost_by_saturation(weights, own.broadcast_step(step)));
        });
        __asm__ volatile("" : : : "memory");
      }
    });
  }

 private:
  static constexpr size_t kDepth = rotated::kSteps / 2;

  /// In the order of ByteNotes::norm_limits. The largest number stands for any more.
  int32_t norms_[2];

  /// Compares four numbers of 15 bits at once, and gives the sign of each sum that may not fit.
  [[nodiscard]] HWY_INLINE uint64_t doubts(RowInput input) const {
    return (input.note<uint64_t>(kNormLimits) - load_scalar<uint64_t>(norms_)) &
           0x8000'8000'8000'8000;
  }

  /// Adds what the doubtful sums lost, if they did wrap. A step alone cannot.
  HWY_NOINLINE void mend_wrapping(const OctetVector (*steps)[kGroupVectors], RowInput input,
                                  size_t tokens, WordVector (*sums)[kGroupVectors]) const {
    uint32_t halves = 0;
    for (size_t token = 0; token < tokens; ++token) {
      const uint64_t signs = doubts(input + token);
      const uint32_t own = (signs << 32 != 0 ? 1 : 0) + (signs >> 32 != 0 ? 2 : 0);
      halves |= own << 2 * token;
    }
    for (; halves != 0; halves &= halves - 1) {
      const size_t token = __builtin_ctz(halves) / 2;
      const size_t first = __builtin_ctz(halves) % 2 * kDepth;
      unroll<kGroupVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
        WordVector sum = sums[token][kVector];
        PairVector wrapped = hn::Zero(Pairs());
        unroll<kDepth>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
          const OctetVector levels = (input + token).broadcast_step(first + kStep);
          const PairVector pairs = hn::Sub(multiply_bytes(steps[first + kStep][kVector], levels),
                                           multiply_bytes(hn::Set(Octets(), -128), levels));
          sum = hn::Add(sum, widen_pairs(pairs));
          wrapped = hn::Add(wrapped, pairs);
        });
        sums[token][kVector] = hn::Sub(sum, widen_pairs(wrapped));
      });
    }
  }

  static HWY_INLINE OctetVector without_offset(OctetVector weights) {
    return hn::Xor(weights, hn::Set(Octets(), -128));
  }

  /// A product alone cannot saturate, and the loss is less than one product.
  static HWY_INLINE WordVector lost_by_saturation(OctetVector weights, OctetVector levels) {
    const OctetVector first = hn::And(levels, hn::BitCast(Octets(), hn::Set(Pairs(), 0xFF)));
    const PairVector wrapped =
        hn::Add(multiply_bytes(weights, first), multiply_bytes(weights, hn::Xor(levels, first)));
    return widen_pairs(hn::Sub(wrapped, multiply_bytes(weights, levels)));
  }
};

}  // namespace lacuna::LACUNA_TIER
