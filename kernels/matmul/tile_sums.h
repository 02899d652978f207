// The inner loops of the products with tiles. Only these are compiled for each format.
//
// A lane is a row. A group's sum is exact; the blocks are added in floats, from left to right. So
// one token and a batch give the same bits.
#pragma once

#include "kernels/matmul/quantized_input.h"
#include "kernels/prefetch.h"

namespace lacuna::LACUNA_TIER {

/// One vector's rows of a block, in registers.
template <class Format>
class BlockRows {
 public:
  HWY_INLINE void load(const SpanScales& scales, const uint8_t* block, size_t row) {
    weights_.load(scales, block, row);
    unroll<kMinimums>([&]<size_t kGroup>() {
      minimums_[kGroup] =
          Format::template group_scales<kGroup, true>(scales.of_minimums, block, row);
    });
  }

  [[nodiscard]] HWY_INLINE const WeightBlock<Format>* weights() const { return &weights_; }

  /// `sums` plus the block's part.
  [[nodiscard]] HWY_INLINE FloatVector add_to(FloatVector sums, InputBlock<Format> input) const {
    return add_to(sums, input, weights_.dot(input));
  }

  /// A minimum meets only the sum of its group's activations.
  [[nodiscard]] HWY_INLINE FloatVector add_to(FloatVector sums, InputBlock<Format> input,
                                              FloatVector dot) const {
    unroll<kMinimums>(
        [&]<size_t kGroup>() { sums = hn::MulAdd(minimums_[kGroup], input.sum(kGroup), sums); });
    return hn::MulAdd(dot, input.scale(), sums);
  }

 private:
  static constexpr size_t kMinimums = Format::kHasMinimums ? Format::kGroups : 0;

  WeightBlock<Format> weights_;
  FloatVector minimums_[Format::kGroups];
};

/// Neighbouring tiles and a run of tokens, whose products are wanted.
struct TileWork {
  const uint8_t* spans;  ///< Those of the first tile.
  size_t tile_bytes;
  size_t blocks;
  const uint8_t* levels;
  const uint8_t* heads;
  size_t tokens;
  Fetching fetching;
};

/// Reaches over a span's head too, so that no line is left out.
template <class Format>
HWY_INLINE void prefetch_block(Prefetcher prefetcher, const uint8_t* block) {
  prefetcher.pass<Format::kSpanHeadBytes + Format::kBlockBytes>(block);
}

/// A run's order is [block][token].
template <class Format>
HWY_INLINE void advance(InputBlock<Format>& input) {
  input.levels += level_bytes(Format::kFormat.input);
  input.head += head_bytes(Format::kFormat.input);
}

/// Writes the 16 sums of one tile and one token. Memory is the bound: the weights pass once, in the
/// order of the file, and the sums stay in registers.
template <class Format>
HWY_FLATTEN void sum_token(const TileWork& work, float* result) {
  constexpr size_t kVectors = tiled::kTileRows / kLanes;
  FloatVector sums[kVectors];
  unroll<kVectors>([&]<size_t kVector>() { sums[kVector] = hn::Zero(Floats()); });
  const Prefetcher prefetcher(work.fetching);
  InputBlock<Format> input{work.levels, work.heads};
  const uint8_t* next = work.spans;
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
      advance(input);
    }
  }
  unroll<kVectors>(
      [&]<size_t kVector>() { hn::Store(sums[kVector], Floats(), result + kVector * kLanes); });
}

/// Adds the products of some rows of a block with each token of a run, which has at least one.
/// The tokens' sums lie `kStride` apart. This leaves `input` at the next block.
template <size_t kStride, class Format, size_t kVectors>
HWY_INLINE void add_tokens(const BlockRows<Format> (&rows)[kVectors], InputBlock<Format>& input,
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
    advance(input);
    at += kStride;
  } while (at != tokens * kStride);
}

/// As `add_tokens`, for exactly `kTokens`. Their sums take the registers, and dense rows wait in
/// the first-level cache.
template <size_t kStride, size_t kTokens, class Format, size_t kVectors>
HWY_INLINE void add_token_group(const BlockRows<Format> (&rows)[kVectors],
                                InputBlock<Format>& input, float* sums) {
  // Else the compiler would keep a copy of the rows, and spill that.
  if constexpr (!Format::kIsSparse) __asm__ volatile("" : : "r"(rows) : "memory");
  const WeightBlock<Format>* blocks[kVectors];
  unroll<kVectors>([&]<size_t kVector>() { blocks[kVector] = rows[kVector].weights(); });
  InputBlock<Format> inputs[kTokens];
  unroll<kTokens>([&]<size_t kToken>() {
    inputs[kToken] = input;
    advance(input);
  });
  FloatVector dots[kTokens][kVectors];
  WeightBlock<Format>::dots(blocks, inputs, dots);
  unroll<kTokens * kVectors>([&]<size_t kDot>() LACUNA_INLINE_LAMBDA {
    constexpr size_t kToken = kDot / kVectors;
    constexpr size_t kVector = kDot % kVectors;
    float* sum = sums + kToken * kStride + kVector * kLanes;
    hn::Store(rows[kVector].add_to(hn::Load(Floats(), sum), inputs[kToken], dots[kToken][kVector]),
              Floats(), sum);
  });
}

/// Adds to `sums`, [token][kTiles x 16 rows]. Arithmetic is the bound: a block is unpacked into
/// registers once, and meets the whole run of tokens, whose sums wait in the first-level cache.
template <class Format, size_t kTiles, size_t kGroupTokens = 1>
HWY_FLATTEN void sum_run(const TileWork& work, float* sums) {
  constexpr size_t kRows = kTiles * tiled::kTileRows;
  constexpr size_t kVectors =
      smaller(kGroupTokens == 1 || Format::kIsSparse ? kBlocksInRegisters : 2, kRows / kLanes);
  const size_t tile_bytes = work.tile_bytes;
  const size_t tokens = work.tokens;
  const Prefetcher prefetcher(work.fetching);
  InputBlock<Format> input{work.levels, work.heads};
  const uint8_t* next = work.spans;
  for (size_t spans = work.blocks / Format::kSpanBlocks; spans != 0; --spans) {
    const uint8_t* span = next;
    next += Format::kSpanHeadBytes;
    for (size_t index = 0; index < Format::kSpanBlocks; ++index, next += Format::kBlockBytes) {
      prefetch_block<Format>(prefetcher, next);
      if constexpr (kTiles == 2) prefetch_block<Format>(prefetcher, next + tile_bytes);
      const InputBlock<Format> first_input = input;
      for (size_t row = 0; row < kRows; row += kVectors * kLanes) {
        BlockRows<Format> rows[kVectors];
        unroll<kVectors>([&]<size_t kVector>() {
          const size_t tile = kVector * kLanes / tiled::kTileRows * tile_bytes;
          const size_t first = row + kVector * kLanes % tiled::kTileRows;
          rows[kVector].load(Format::span_scales(span + tile, first), next + tile, first);
        });
        input = first_input;
        if constexpr (kGroupTokens == 1) {
          add_tokens<kRows>(rows, input, tokens, sums + row);
        } else {
          size_t token = 0;
          for (; token + kGroupTokens <= tokens; token += kGroupTokens) {
            add_token_group<kRows, kGroupTokens>(rows, input, sums + token * kRows + row);
          }
          for (; token < tokens; ++token) {
            add_token_group<kRows, 1>(rows, input, sums + token * kRows + row);
          }
        }
      }
    }
  }
}

}  // namespace lacuna::LACUNA_TIER
