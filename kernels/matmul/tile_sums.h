// The inner loops of the products of tiles with a few tokens.
//
// A lane is a row. A group's sum is exact; the blocks are added in floats, from left to right. So
// one token and a batch give the same bits.
#pragma once

#include "kernels/matmul/block_rows.h"
#include "kernels/prefetch.h"

namespace lacuna::LACUNA_TIER {

struct TileWork {
  template <class Format>
  [[nodiscard]] HWY_INLINE InputFor<Format> input() const {
    return TileGroup{0, product.tokens, blocks}.first_block<Format::kFormat.input>(
        product.quantized);
  }

  const Product& product;
  size_t blocks;
};

/// Reaches over a span's head too, so that no line is left out.
template <class Format>
HWY_INLINE void prefetch_block(Prefetcher prefetcher, const uint8_t* block) {
  prefetcher.pass<Format::kSpanHeadBytes + Format::kBlockBytes>(block);
}

/// Writes the 16 sums of one tile and one token. Memory is the bound: the weights pass once, in the
/// order of the file, and the sums stay in registers.
template <class Format>
HWY_FLATTEN void sum_token(const TileWork& work, const uint8_t* tile, float* result) {
  constexpr size_t kVectors = tiled::kTileRows / kLanes;
  FloatVector sums[kVectors];
  unroll<kVectors>([&]<size_t kVector>() { sums[kVector] = hn::Zero(Floats()); });
  const Prefetcher prefetcher(work.product.fetching);
  InputFor<Format> input = work.input<Format>();
  const uint8_t* next = tile + tiled::tile_head_bytes(Format::kFormat);
  for (size_t spans = work.blocks / Format::kSpanBlocks; spans != 0; --spans) {
    SpanScales scales[kVectors];
    unroll<kVectors>(
        [&]<size_t kVector>() { scales[kVector] = Format::span_scales(next, kVector * kLanes); });
    next += Format::kSpanHeadBytes;
    for (size_t index = 0; index < Format::kSpanBlocks; ++index, next += Format::kBlockBytes) {
      prefetch_block<Format>(prefetcher, next);
      unroll<kVectors>([&]<size_t kVector>() {
        BlockRows<Format> rows;
        rows.load(scales[kVector], next, kVector * kLanes);
        sums[kVector] = rows.add_to(sums[kVector], input);
      });
      input = input + 1;
    }
  }
  unroll<kVectors>(
      [&]<size_t kVector>() { hn::Store(sums[kVector], Floats(), result + kVector * kLanes); });
}

/// Adds the products of some rows of a block with each token, of which there is at least one.
/// The tokens' sums lie `kStride` apart. This leaves `input` at the next block.
template <size_t kStride, class Format, size_t kVectors>
HWY_INLINE void add_tokens(const BlockRows<Format> (&rows)[kVectors], InputFor<Format>& input,
                           size_t tokens, float* sums) {
  const Floats d;
  size_t at = 0;
  do {
    // Storing the first result at once would make the compiler read the input again.
    FloatVector results[kVectors];
    unroll<kVectors>([&]<size_t kVector>() {
      results[kVector] = rows[kVector].add_to(hn::Load(d, sums + at + kVector * kLanes), input);
    });
    unroll<kVectors>(
        [&]<size_t kVector>() { hn::Store(results[kVector], d, sums + at + kVector * kLanes); });
    input = input + 1;
    at += kStride;
  } while (at != tokens * kStride);
}

/// Writes `sums`, [token][16 rows]. Each block is unpacked into registers, and meets the tokens in
/// turn.
template <class Format>
HWY_FLATTEN void sum_few(const TileWork& work, const uint8_t* tile, float* sums) {
  constexpr size_t kVectors = smaller(kBlocksInRegisters, tiled::kTileRows / kLanes);
  const size_t tokens = work.product.tokens;
  __builtin_memset(sums, 0, tokens * tiled::kTileRows * sizeof(float));
  const Prefetcher prefetcher(work.product.fetching);
  InputFor<Format> input = work.input<Format>();
  const uint8_t* next = tile + tiled::tile_head_bytes(Format::kFormat);
  for (size_t spans = work.blocks / Format::kSpanBlocks; spans != 0; --spans) {
    const uint8_t* span = next;
    next += Format::kSpanHeadBytes;
    for (size_t index = 0; index < Format::kSpanBlocks; ++index, next += Format::kBlockBytes) {
      prefetch_block<Format>(prefetcher, next);
      const InputFor<Format> first_input = input;
      for (size_t row = 0; row < tiled::kTileRows; row += kVectors * kLanes) {
        BlockRows<Format> rows[kVectors];
        unroll<kVectors>([&]<size_t kVector>() {
          const size_t first = row + kVector * kLanes;
          rows[kVector].load(Format::span_scales(span, first), next, first);
        });
        input = first_input;
        add_tokens<tiled::kTileRows>(rows, input, tokens, sums + row);
      }
    }
  }
}

}  // namespace lacuna::LACUNA_TIER
