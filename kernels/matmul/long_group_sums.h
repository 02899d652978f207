// The products of sparse tiles in long groups with a few tokens. As in a batch, a group's blocks
// are summed in integers.
#pragma once

#include "kernels/matmul/tile_sums.h"

namespace lacuna::LACUNA_TIER {

template <class Format, size_t kMostTokens>
HWY_FLATTEN void sum_long_groups(const TileWork& work, const uint8_t* tile, float* result) {
  constexpr size_t kVectors = tiled::kTileRows / kLanes;
  const size_t tokens = kMostTokens == 1 ? 1 : work.product.tokens;
  const auto for_each_sum = [&](const auto& body) LACUNA_INLINE_LAMBDA {
    for (size_t token = 0; token < tokens; ++token) {
      unroll<kVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA { body(token, kVector); });
    }
  };
  FloatVector totals[kMostTokens][kVectors];
  WordVector sums[kMostTokens][kVectors];
  for_each_sum([&](size_t token, size_t vector) {
    totals[token][vector] = hn::Zero(Floats());
    sums[token][vector] = hn::Zero(Words());
  });
  const Prefetcher prefetcher(work.product.fetching);
  InputFor<Format> input = work.input<Format>();
  const uint8_t* span = tile + tiled::tile_head_bytes(Format::kFormat);
  for (size_t left = work.blocks / Format::kSpanBlocks; left != 0; --left) {
    for (size_t index = 0; index < Format::kSpanBlocks; ++index) {
      const uint8_t* block = span + index * Format::kBlockBytes;
      prefetch_block<Format>(prefetcher, block);
      unroll<kVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
        WeightBlock<Format> rows;
        rows.load(Format::span_scales(span, kVector * kLanes), block, kVector * kLanes);
        for (size_t token = 0; token < tokens; ++token) {
          WordVector& sum = sums[token][kVector];
          sum = hn::Add(sum, rows.level_sums(input + (index * tokens + token)));
        }
      });
    }
    for_each_sum([&](size_t token, size_t vector) LACUNA_INLINE_LAMBDA {
      const FloatVector dot = hn::Mul(hn::ConvertTo(Floats(), sums[token][vector]),
                                      Format::span_scales(span, vector * kLanes).of_levels);
      totals[token][vector] =
          hn::MulAdd(dot, hn::Set(Floats(), (input + token).scale()), totals[token][vector]);
      sums[token][vector] = hn::Zero(Words());
    });
    input = input + Format::kSpanBlocks * tokens;
    span += Format::kSpanBytes;
  }
  for_each_sum([&](size_t token, size_t vector) {
    hn::Store(totals[token][vector], Floats(), result + (token * kVectors + vector) * kLanes);
  });
}

}  // namespace lacuna::LACUNA_TIER
