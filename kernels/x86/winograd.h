// Winograd's inner product, with AVX-512's dot product. See matmul/winograd.h.
#pragma once

#include "kernels/x86/quads.h"

namespace lacuna::LACUNA_TIER {

/// With so many pairs, and the other steps plain, all the pipes are filled.
constexpr size_t kWinogradPairs = 3;

/// Minus the sum of (x0 + 128) x1 over the pairs, and of 128 x over the other steps.
HWY_INLINE int32_t winograd_share(const uint8_t* levels) {
  static_assert(kWinogradPairs == 3);
  const auto low = _mm_loadu_si128(reinterpret_cast<const __m128i*>(levels));
  const auto high = _mm_loadu_si128(reinterpret_cast<const __m128i*>(levels + 16));
  const __m128i offsets = _mm_set1_epi8(-128);
  __m128i sums = _mm_maskz_dpbusd_epi32(0b1000, _mm_setzero_si128(), offsets, low);
  sums = _mm_dpbusd_epi32(sums, _mm_mask_xor_epi32(offsets, 0b0111, offsets, low), high);
  const hn::Full128<int32_t> d;
  return -hn::GetLane(hn::SumOfLanes(d, hn::Vec128<int32_t>{sums}));
}

/// Some vectors of rows of a block, whose levels are within -16 to 15.
template <size_t kVectors>
class WinogradRows {
 public:
  /// `levels<step, offset>()` gives a step's levels plus an offset. The sums get `addend` too.
  HWY_INLINE void unpack(size_t vector, const auto& levels, int32_t addend = 0) {
    OctetVector steps[8];
    unroll<8>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
      steps[kStep] = levels.template operator()<kStep, (kStep < kWinogradPairs ? 0 : 128)>();
    });
    WordVector products = hn::Zero(Words());
    unroll<kWinogradPairs>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
      products = add_quads(products, steps[kStep + 4], steps[kStep]);
    });
    unroll<8>([&]<size_t kStep>() { steps_[kStep][vector] = steps[kStep]; });
    shares_[vector] = hn::Sub(hn::Set(Words(), addend), products);
  }

  /// The sums of level x activation. `share(input)` gives a token's winograd_share.
  template <class Input, size_t kTokens>
  HWY_INLINE void sum(Input input, const auto& share, WordVector (&sums)[kTokens][kVectors]) const {
    unroll<kTokens>([&]<size_t kToken>() LACUNA_INLINE_LAMBDA {
      const WordVector own = share(input + kToken);
      unroll<kVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
        sums[kToken][kVector] = hn::Add(own, shares_[kVector]);
      });
    });
    // The plain steps lie between the pairs, so that all pipes are busy all the time.
    add_step<3>(input, sums);
    add_pair<0>(input, sums);
    add_pair<1>(input, sums);
    add_step<7>(input, sums);
    add_pair<2>(input, sums);
  }

 private:
  template <size_t kStep>
  HWY_INLINE void load(OctetVector (&weights)[kVectors]) const {
    unroll<kVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
      weights[kVector] = steps_[kStep][kVector];
      pin(weights[kVector]);
    });
  }

  template <size_t kStep, class Input, size_t kTokens>
  HWY_INLINE void add_step(Input input, WordVector (&sums)[kTokens][kVectors]) const {
    OctetVector weights[kVectors];
    load<kStep>(weights);
    unroll_both<kTokens, kVectors>([&]<size_t kToken, size_t kVector>() LACUNA_INLINE_LAMBDA {
      add_step_quads<kStep>(weights[kVector], input + kToken, sums[kToken][kVector]);
    });
  }

  template <size_t kStep, class Input, size_t kTokens>
  HWY_INLINE void add_pair(Input input, WordVector (&sums)[kTokens][kVectors]) const {
    OctetVector w0[kVectors];
    OctetVector w1[kVectors];
    load<kStep>(w0);
    load<kStep + 4>(w1);
    unroll_both<kTokens, kVectors>([&]<size_t kToken, size_t kVector>() LACUNA_INLINE_LAMBDA {
      const OctetVector x0 = (input + kToken).broadcast_step(kStep);
      const OctetVector x1 = (input + kToken).broadcast_step(kStep + 4);
      WordVector& sum = sums[kToken][kVector];
      sum = add_quads(sum, hn::Add(x0, w1[kVector]), hn::Add(x1, w0[kVector]));
    });
  }

  OctetVector steps_[8][kVectors];
  WordVector shares_[kVectors];
};

/// sums += numbers x factors, where both fit in 16 bits, and the high bits of `factors` are zero.
HWY_INLINE WordVector add_short_products(WordVector sums, WordVector numbers, WordVector factors) {
  __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(numbers.raw), "v"(factors.raw));
  return sums;
}

}  // namespace lacuna::LACUNA_TIER
