// Products with rotated weights. A lane is a row, and its whole sum is one exact integer. So one
// token and a batch give the same bits, though they take different ways.
#include "kernels/matmul/tile_walk.h"
#include "kernels/unpack/rotated_block.h"

#if defined(__AVX512VNNI__)
#include "kernels/x86/winograd_rotated.h"
#endif

namespace lacuna::LACUNA_TIER {
namespace {

using tiled::kTileRows;

/// See tile_walk.h.
struct Operands {
  using Sum = WordVector;
  static constexpr size_t kTokens = kGroupTokens;
  static constexpr bool kHasShortGroups = true;

  template <class Block>
  [[nodiscard]] HWY_INLINE RowInput input_at(size_t token, size_t tokens, size_t block) const {
    return {product.quantized + TokenGroup{token, tokens, token_bytes}.block_offset(block, token)};
  }

  [[nodiscard]] HWY_INLINE FloatVector row_scales(size_t row) const {
    return tiles.row_scales(row);
  }

  [[nodiscard]] HWY_INLINE auto finisher(size_t token, size_t index) const {
    const TokenGroup group{token, index + 1, token_bytes};
    const auto head = load_scalar<TokenHead>(product.quantized + group.head_offset(token + index));
    return [share = offset * head.level_sum, scale = head.scale](
               WordVector sums, FloatVector scales) LACUNA_INLINE_LAMBDA {
      const Floats d;
      const WordVector exact = hn::Sub(sums, hn::Set(Words(), share));
      return hn::Mul(hn::ConvertTo(d, exact), hn::Mul(scales, hn::Set(d, scale)));
    };
  }

  Product product;
  Tiles tiles;
  int offset;  ///< One that the weights had, and that no share took out.
  size_t token_bytes = rotated_token_bytes(product.weights->cols);
};

using TileSums = WordVector[kTileVectors];

template <unsigned kBits, class Block>
HWY_INLINE void add_block(const Block& block, RowInput input, WordVector& sum) {
  WordVector sums[1][1] = {{sum}};
  RowDot<kBits>::add(block, input, sums);
  sum = sums[0][0];
}

/// One tile by one token, whose sums stay in registers.
template <size_t kIndex>
HWY_FLATTEN void sum_for_token(const Operands& operands, const uint8_t* span, TileSums* result) {
  constexpr unsigned kBits = rotated::kFormats[kIndex].bits;
  constexpr size_t kSpanBytes = rotated::span_bytes(rotated::kFormats[kIndex]);
  const Prefetcher prefetcher(operands.product.fetching);
  TileSums sums;
  unroll<kTileVectors>([&]<size_t kVector>() { sums[kVector] = hn::Zero(Words()); });
  RowInput input{operands.product.quantized + sizeof(TokenHead)};
  for (size_t left = operands.tiles.blocks / 2; left != 0;
       --left, span += kSpanBytes, input = input + 2) {
    prefetcher.pass<kSpanBytes>(span);
    unroll<2 * kTileVectors>([&]<size_t kPart>() LACUNA_INLINE_LAMBDA {
      constexpr size_t kHalf = kPart / kTileVectors;
      constexpr size_t kVector = kPart % kTileVectors;
      add_block<kBits>(StoredBlock<kIndex, kHalf>(span, kVector), input + kHalf, sums[kVector]);
    });
  }
  unroll<kTileVectors>([&]<size_t kVector>() { result[0][kVector] = sums[kVector]; });
}

/// One tile by a few tokens. Each block is unpacked into registers, and meets them in turn.
template <size_t kIndex>
HWY_FLATTEN void sum_for_few(const Operands& operands, const uint8_t* span, TileSums* sums) {
  constexpr unsigned kBits = rotated::kFormats[kIndex].bits;
  constexpr size_t kSpanBytes = rotated::span_bytes(rotated::kFormats[kIndex]);
  const Prefetcher prefetcher(operands.product.fetching);
  const size_t tokens = operands.product.tokens;
  __builtin_memset(static_cast<void*>(sums), 0, tokens * sizeof(TileSums));
  RowInput input{operands.product.quantized + tokens * sizeof(TokenHead)};
  for (size_t left = operands.tiles.blocks / 2; left != 0; --left, span += kSpanBytes) {
    unroll<2>([&]<size_t kHalf>() LACUNA_INLINE_LAMBDA {
      prefetcher.pass<kSpanBytes / 2>(span + kHalf * kSpanBytes / 2);
      for (size_t vector = 0; vector < kTileVectors; ++vector) {
        UnpackedBlock<kBits, 1> block;
        block.unpack(StoredBlock<kIndex, kHalf>(span, vector), 0, RowDot<kBits>());
        for (size_t token = 0; token < tokens; ++token) {
          add_block<kBits>(block, input + token, sums[token][vector]);
        }
      }
      input = input + tokens;
    });
  }
}

HWY_FLATTEN void multiply_few_rotated(const Operands& operands,
                                      void (*sum)(const Operands&, const uint8_t*, TileSums*)) {
  multiply_few<kFewTokens>(operands, [&](const uint8_t* tile, TileSums* sums) {
    sum(operands, tile + rotated::kScalesBytes, sums);
  });
}

template <size_t kIndex, class Block>
HWY_FLATTEN void unpack_panel(const Tiles& tiles, PanelPlace place, Block* panel) {
  constexpr size_t kSpanBytes = rotated::span_bytes(rotated::kFormats[kIndex]);
  constexpr bool kIsNarrow = rotated::kFormats[kIndex].bits <= kNarrowBits;
  for (size_t vector = 0; vector < Block::kVectors; ++vector) {
    const size_t row = tiles.row_of(place.row, vector);
    const uint8_t* span =
        tiles.tile_of(row) + rotated::kScalesBytes + place.first_block / 2 * kSpanBytes;
    for (Block* pair = panel; pair != panel + place.blocks; pair += 2, span += kSpanBytes) {
      unroll<2>([&]<size_t kHalf>() LACUNA_INLINE_LAMBDA {
        pair[kHalf].unpack(StoredBlock<kIndex, kHalf>(span, row % kTileRows / kLanes), vector);
      });
      if constexpr (kSumsInPairs && kIsNarrow) pair[0].weave_with(pair[1], vector);
    }
  }
}

template <size_t kIndex, class Block>
void multiply_by_panels(const Product& product, const Tiles& tiles) {
  multiply_batch(Operands{product, tiles, Block::kOffsetOfRow}, unpack_panel<kIndex, Block>);
}

template <size_t kIndex>
void multiply(const Product& product, const Tiles& tiles) {
  constexpr unsigned kBits = rotated::kFormats[kIndex].bits;
  if (product.tokens <= kFewTokens) {
    // Weights of 8 bits have no sub-scales, so their offset can wait for the end of the row.
    return multiply_few_rotated({product, tiles, kBits == 8 ? RowDot<8>::kOffset : 0},
                                product.tokens == 1 ? sum_for_token<kIndex> : sum_for_few<kIndex>);
  }
#if defined(__AVX512VNNI__)
  if constexpr (is_narrow(rotated::input_form(kBits))) {
    if (product.prefers_additions) {
      return multiply_by_panels<kIndex, WinogradBlockOfBits<kBits>>(product, tiles);
    }
  }
#endif
  multiply_by_panels<kIndex, RotatedPanelBlock<RowDot<kBits>::kPanelBits>>(product, tiles);
}

}  // namespace

void multiply_rotated(const Product& product, size_t first_row, size_t end_row) {
  const Tensor& weights = *product.weights;
  unroll<rotated::kFormats.size()>([&]<size_t kIndex>() {
    constexpr rotated::Format kFormat = rotated::kFormats[kIndex];
    if (weights.encoding.dtype != kFormat.dtype) return;
    const Tiles tiles{weights.values + rotated::factors_bytes(weights.cols),
                      rotated::tile_bytes(kFormat, weights.cols),
                      rotated::padded_cols(weights.cols) / tiled::kBlockCols, first_row, end_row};
    multiply<kIndex>(product, tiles);
  });
}

}  // namespace lacuna::LACUNA_TIER
