// Products with tiled weights, in integers.
//
// A lane is a row. A block's sum is exact; the blocks are added in floats, from left to right. So
// one token and a batch give the same bits.
#include "kernels/simd/quantized_input.h"

namespace lacuna::LACUNA_TIER {
namespace {

using tiled::kTileHeadBytes;
using tiled::kTileRows;

/// How far the weights are fetched ahead of a few tokens, in bytes.
constexpr size_t kPrefetchBytes = 2048;

/// Up to this many tokens, reading the weights in one stream gains more than sharing an input does.
constexpr size_t kFewTokens = 8;

template <class Format>
HWY_INLINE const uint8_t* tile_of(const Product& product, size_t blocks, size_t row) {
  return product.weights->values +
         row / kTileRows * (kTileHeadBytes + blocks * Format::kBlockBytes);
}

template <class Format>
HWY_INLINE FloatVector row_scales(const uint8_t* tile, size_t row) {
  const FloatVector scales = load_bytes(Floats(), tile + row % kTileRows * sizeof(float));
  return hn::Mul(scales, hn::Set(Floats(), WeightBlock<Format>::kUnit));
}

template <class Format>
HWY_INLINE void prefetch_block(const uint8_t* block, size_t distance) {
  unroll<divide_up(Format::kBlockBytes, kCacheLine)>(
      [&]<size_t kLine>() { prefetch(block, distance + kLine * kCacheLine); });
}

/// Bound by memory: the weights pass once, in the order of the file. For one token, the sums
/// stay in registers.
template <class Format, size_t kMostTokens>
HWY_FLATTEN HWY_NOINLINE void multiply_few(const Product& product, size_t first_row,
                                           size_t end_row) {
  constexpr size_t kVectors = kTileRows / kLanes;
  constexpr size_t kLevelBytes = level_bytes(Format::kFormat.input);
  const Floats d;
  const size_t tokens = kMostTokens == 1 ? 1 : product.tokens;
  const auto for_each_token = [&](const auto& body) {
    if constexpr (kMostTokens == 1) return body(0);
    for (size_t token = 0; token < tokens; ++token) body(token);
  };
  const TokenRun run(0, tokens, product.weights->cols, Format::kFormat.input);
  for (size_t row = first_row; row < end_row; row += kTileRows) {
    const uint8_t* tile = tile_of<Format>(product, run.blocks, row);
    FloatVector sums[kMostTokens][kVectors];
    for_each_token([&](size_t token) {
      unroll<kVectors>([&]<size_t kVector>() { sums[token][kVector] = hn::Zero(d); });
    });
    for (size_t index = 0; index < run.blocks; ++index) {
      const uint8_t* block = tile + kTileHeadBytes + index * Format::kBlockBytes;
      const uint8_t* input = product.quantized + index * tokens * kLevelBytes;
      const uint8_t* heads =
          product.quantized + run.heads_offset + index * tokens * sizeof(BlockHead);
      prefetch_block<Format>(block, kPrefetchBytes);
      unroll<kVectors>([&]<size_t kVector>() {
        WeightBlock<Format> weights;
        weights.load(block, kVector * kLanes);
        for_each_token([&](size_t token) {
          const uint8_t* head = heads + token * sizeof(BlockHead);
          const auto offset_share = load_scalar<int32_t>(head + offsetof(BlockHead, offset_share));
          sums[token][kVector] =
              hn::MulAdd(weights.dot(input + token * kLevelBytes, offset_share),
                         hn::Set(d, load_scalar<float>(head)), sums[token][kVector]);
        });
      });
    }
    unroll<kVectors>([&]<size_t kVector>() {
      const size_t first = row + kVector * kLanes;
      if (first >= end_row) return;
      for_each_token([&](size_t token) {
        store_first(hn::Mul(sums[token][kVector], row_scales<Format>(tile, first)), d,
                    product.output + token * product.output_stride + first, end_row - first);
      });
    });
  }
}

/// Bound by arithmetic: a block is unpacked into registers once, and meets a whole run of tokens,
/// whose sums wait in the first-level cache.
template <class Format, size_t kVectors>
HWY_FLATTEN HWY_NOINLINE void multiply_run(const Product& product, const TokenRun& run, size_t row,
                                           size_t end_row) {
  const Floats d;
  const size_t tokens = run.tokens;
  alignas(kCacheLine) float sums[TokenRun::kMostTokens][kVectors][kLanes];
  __builtin_memset(sums, 0, tokens * sizeof sums[0]);
  const uint8_t* tiles[kVectors];
  unroll<kVectors>([&]<size_t kVector>() {
    tiles[kVector] = tile_of<Format>(product, run.blocks, row + kVector * kLanes);
  });

  const uint8_t* input = product.quantized + run.levels_offset;
  const uint8_t* heads = product.quantized + run.heads_offset;
  for (size_t index = 0; index < run.blocks; ++index) {
    WeightBlock<Format> weights[kVectors];
    unroll<kVectors>([&]<size_t kVector>() {
      const uint8_t* block = tiles[kVector] + kTileHeadBytes + index * Format::kBlockBytes;
      if (kVector * kLanes % kTileRows == 0) prefetch_block<Format>(block, 4 * Format::kBlockBytes);
      weights[kVector].load(block, (row + kVector * kLanes) % kTileRows);
    });
    for (size_t token = 0; token < tokens; ++token) {
      const auto offset_share = load_scalar<int32_t>(heads + offsetof(BlockHead, offset_share));
      const FloatVector scale = hn::Set(d, load_scalar<float>(heads));
      FloatVector dots[kVectors];
      unroll<kVectors>(
          [&]<size_t kVector>() { dots[kVector] = weights[kVector].dot(input, offset_share); });
      unroll<kVectors>([&]<size_t kVector>() {
        float* sum = sums[token][kVector];
        hn::Store(hn::MulAdd(dots[kVector], scale, hn::Load(d, sum)), d, sum);
      });
      input += level_bytes(Format::kFormat.input);
      heads += sizeof(BlockHead);
    }
  }

  for (size_t vector = 0; vector < kVectors; ++vector) {
    const size_t first = row + vector * kLanes;
    const FloatVector scales = row_scales<Format>(tiles[vector], first);
    float* output = product.output + run.first * product.output_stride + first;
    for (size_t token = 0; token < tokens; ++token, output += product.output_stride) {
      store_first(hn::Mul(hn::Load(d, sums[token][vector]), scales), d, output, end_row - first);
    }
  }
}

template <class Format>
void multiply(const Product& product, size_t first_row, size_t end_row) {
  if (product.tokens == 1) return multiply_few<Format, 1>(product, first_row, end_row);
  if (product.tokens <= kFewTokens)
    return multiply_few<Format, kFewTokens>(product, first_row, end_row);
  constexpr size_t kVectors = kBlocksInRegisters;
  for (size_t token = 0; token < product.tokens; token += TokenRun::kMostTokens) {
    const TokenRun run(token, product.tokens, product.weights->cols, Format::kFormat.input);
    for (size_t row = first_row; row < end_row; row += kVectors * kLanes) {
      with_constant<kVectors>(
          smaller(kVectors, divide_up(end_row - row, kLanes)),
          [&]<size_t kCount>() { multiply_run<Format, kCount>(product, run, row, end_row); });
    }
  }
}

}  // namespace

void multiply_tiles(const Product& product, size_t first_row, size_t end_row) {
  const Encoding& encoding = product.weights->encoding;
  unroll<sizeof kTileFormats / sizeof kTileFormats[0]>([&]<size_t kIndex>() {
    constexpr TileFormat kFormat = kTileFormats[kIndex];
    if (encoding.dtype == kFormat.dtype && encoding.pattern.m == kFormat.pattern.m) {
      multiply<Unpacker<kIndex>>(product, first_row, end_row);
    }
  });
}

}  // namespace lacuna::LACUNA_TIER
