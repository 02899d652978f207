// A block of a panel of narrow rotated weights, for Winograd's inner product. A level times its
// sub-scale would fill the byte, so each block's sums are multiplied instead.
#pragma once

#include "kernels/matmul/token_group.h"
#include "kernels/x86/winograd.h"

namespace lacuna::LACUNA_TIER {

/// unpack/rotated_block.h describes the members.
template <bool kHasShortSums>
class WinogradRotatedBlock : public PlainPanel {
 public:
  /// The sums of a block take as many registers again as those of the rows.
  static constexpr size_t kVectors = 2;
  static constexpr bool kHasRoomForSums = true;
  static constexpr int kOffsetOfRow = 0;

  template <class Stored>
  HWY_INLINE void unpack(const Stored& stored, size_t vector) {
    const WordVector sub_scales = stored.sub_scales(0);
    rows_.unpack(vector, [&]<size_t kStep, int kOffset>() LACUNA_INLINE_LAMBDA {
      return stored.template step<kStep, kOffset>(0);
    });
    sub_scales_[vector] =
        kHasShortSums ? hn::And(sub_scales, hn::Set(Words(), 0xFFFF)) : sub_scales;
  }

  template <size_t kTokens>
  HWY_INLINE void add(RowInput input, WordVector (&sums)[kTokens][kVectors]) const {
    WordVector own[kTokens][kVectors];
    rows_.sum(
        input, [](RowInput token) { return hn::Set(Words(), token.note(kBlockShare)); }, own);
    unroll_both<kTokens, kVectors>([&]<size_t kToken, size_t kVector>() LACUNA_INLINE_LAMBDA {
      WordVector& sum = sums[kToken][kVector];
      if constexpr (kHasShortSums) {
        sum = add_short_products(sum, own[kToken][kVector], sub_scales_[kVector]);
      } else {
        sum = hn::Add(sum, hn::Mul(own[kToken][kVector], sub_scales_[kVector]));
      }
    });
  }

 private:
  WinogradRows<kVectors> rows_;
  WordVector sub_scales_[kVectors];
};

template <unsigned kBits>
using WinogradBlockOfBits =
    WinogradRotatedBlock<(tiled::kBlockCols * largest_input_level(InputForm::rotated_narrow)
                          << (kBits - 1)) <= INT16_MAX>;

}  // namespace lacuna::LACUNA_TIER
