// A block of a panel of tiles, for a tier whose loops depend on the format. It holds what a few
// tokens have in registers.
#pragma once

#include "kernels/matmul/block_rows.h"
#include "kernels/matmul/plain_panel.h"

namespace lacuna::LACUNA_TIER {

template <class Format>
class PanelBlock : public PlainPanel {
  using Rows = BlockRows<Format, PanelWeights<Format>>;

 public:
  static constexpr InputForm kInput = Format::kFormat.input;
  static constexpr size_t kVectors = kTileGroupVectors;
  static constexpr size_t kBlocks = blocks_of_scale(kInput);
  static constexpr bool kHasRoomForSums = false;

  template <class>
  HWY_INLINE void unpack(size_t vector, const SpanScales& scales, const uint8_t* block,
                         size_t row) {
    Rows rows;
    rows.load(scales, block, row);
    rows_[vector] = rows;
  }

  template <size_t kTokens>
  HWY_INLINE void add(InputFor<Format> input, FloatVector (*totals)[kTileGroupVectors]) const {
    if constexpr (kSumsTogether || kBlocks > 1) {
      add_together<kTokens>(input, totals);
    } else {
      for (size_t token = 0; token < kTokens; ++token) {
        FloatVector results[kVectors];
        unroll<kVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
          results[kVector] = rows_[kVector].add_to(totals[token][kVector], input + token);
        });
        // Storing the first at once would make the compiler read the input again.
        unroll<kVectors>([&]<size_t kVector>() { totals[token][kVector] = results[kVector]; });
        // And it would keep the weights for the next token, and spill them.
        __asm__ volatile("" : : : "memory");
      }
    }
  }

 private:
  template <size_t kTokens>
  HWY_INLINE void add_together(InputFor<Format> input, FloatVector (*totals)[kVectors]) const {
    WordVector sums[kTokens][kVectors];
    unroll_both<kTokens, kVectors>([&]<size_t kToken, size_t kVector>() LACUNA_INLINE_LAMBDA {
      sums[kToken][kVector] = hn::Zero(Words());
    });
    for (size_t block = 0; block < kBlocks; ++block)
      this[block].add_level_sums(input + block * kTokens, sums);
    unroll_both<kTokens, kVectors>([&]<size_t kToken, size_t kVector>() LACUNA_INLINE_LAMBDA {
      const Rows& rows = rows_[kVector];
      FloatVector& total = totals[kToken][kVector];
      total = rows.add_to(total, input + kToken, rows.weights()->scaled(sums[kToken][kVector]));
    });
  }

  template <size_t kTokens>
  HWY_INLINE void add_level_sums(InputFor<Format> input,
                                 WordVector (&sums)[kTokens][kVectors]) const {
    if constexpr (kSumsTogether) {
      const WeightBlock<Format>* blocks[kVectors];
      unroll<kVectors>([&]<size_t kVector>() { blocks[kVector] = rows_[kVector].weights(); });
      InputFor<Format> inputs[kTokens];
      unroll<kTokens>([&]<size_t kToken>() { inputs[kToken] = input + kToken; });
      WeightBlock<Format>::add_level_sums(blocks, inputs, sums);
    } else {
      unroll_both<kTokens, kVectors>([&]<size_t kToken, size_t kVector>() LACUNA_INLINE_LAMBDA {
        WordVector& sum = sums[kToken][kVector];
        sum = hn::Add(sum, rows_[kVector].weights()->level_sums(input + kToken));
      });
    }
  }

  Rows rows_[kTileGroupVectors];
};

}  // namespace lacuna::LACUNA_TIER
