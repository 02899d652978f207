// A block of a panel of tiles, for a tier whose loops depend on the format. It holds what a few
// tokens have in registers.
#pragma once

#include "kernels/matmul/block_rows.h"
#include "kernels/matmul/plain_panel.h"

namespace lacuna::LACUNA_TIER {

template <class Format>
class PanelBlock : public PlainPanel {
 public:
  static constexpr InputForm kInput = Format::kFormat.input;
  static constexpr size_t kVectors = kTileGroupVectors;
  static constexpr bool kHasRoomForSums = false;

  template <class>
  HWY_INLINE void unpack(size_t vector, const SpanScales& scales, const uint8_t* block,
                         size_t row) {
    BlockRows<Format> rows;
    rows.load(scales, block, row);
    rows_[vector] = rows;
  }

  template <size_t kTokens>
  HWY_INLINE void add(InputFor<Format> input, FloatVector (*totals)[kTileGroupVectors]) const {
    if constexpr (kSumsTogether<Format>) {
      add_together<kTokens>(input, totals);
    } else {
      for (size_t vector = 0; vector < kTileGroupVectors; ++vector) {
        const BlockRows<Format> rows = rows_[vector];
        for (size_t token = 0; token < kTokens; ++token) {
          totals[token][vector] = rows.add_to(totals[token][vector], input + token);
        }
      }
    }
  }

 private:
  template <size_t kTokens>
  HWY_INLINE void add_together(InputFor<Format> input,
                               FloatVector (*totals)[kTileGroupVectors]) const {
    const WeightBlock<Format>* blocks[kTileGroupVectors];
    unroll<kTileGroupVectors>(
        [&]<size_t kVector>() { blocks[kVector] = rows_[kVector].weights(); });
    InputFor<Format> inputs[kTokens];
    unroll<kTokens>([&]<size_t kToken>() { inputs[kToken] = input + kToken; });
    FloatVector dots[kTokens][kTileGroupVectors];
    WeightBlock<Format>::dots(blocks, inputs, dots);
    unroll_both<kTokens, kTileGroupVectors>(
        [&]<size_t kToken, size_t kVector>() LACUNA_INLINE_LAMBDA {
          FloatVector& total = totals[kToken][kVector];
          total = rows_[kVector].add_to(total, inputs[kToken], dots[kToken][kVector]);
        });
  }

  BlockRows<Format> rows_[kTileGroupVectors];
};

}  // namespace lacuna::LACUNA_TIER
