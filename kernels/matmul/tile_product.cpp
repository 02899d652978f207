// Products with tiled weights.
#include LACUNA_PANEL_HEADER
#include "kernels/matmul/long_group_sums.h"
#include "kernels/matmul/tile_walk.h"

#if defined(__AVX512VNNI__)
#include "kernels/x86/winograd_tiles.h"
#endif

namespace lacuna::LACUNA_TIER {
namespace {

using tiled::kTileRows;

/// See tile_walk.h.
struct TileOperands {
  using Sum = FloatVector;
  static constexpr size_t kTokens = kTileGroupTokens;
  static constexpr bool kHasShortGroups = kHasShortTileGroups;

  template <class Block>
  [[nodiscard]] HWY_INLINE auto input_at(size_t token, size_t tokens, size_t block) const {
    return TileGroup{token, tokens, tiles.blocks}.first_block<Block::kInput>(product.quantized) +
           block * tokens;
  }

  [[nodiscard]] HWY_INLINE FloatVector row_scales(size_t row) const {
    const FloatVector factor = hn::Set(Floats(), sum_scale);
    return has_row_scales ? hn::Mul(tiles.row_scales(row), factor) : factor;
  }

  static HWY_INLINE auto finisher(size_t /*token*/, size_t /*index*/) {
    return [](FloatVector sums, FloatVector scales)
               LACUNA_INLINE_LAMBDA { return hn::Mul(sums, scales); };
  }

  Product product;
  Tiles tiles;
  bool has_row_scales;
  float sum_scale = 1;
};

HWY_FLATTEN void multiply_few_tiles(const TileOperands& operands,
                                    void (*sum)(const TileWork&, const uint8_t*, float*)) {
  const TileWork work{operands.product, operands.tiles.blocks};
  multiply_few<kFewTileTokens>(operands, [&](const uint8_t* tile, auto* sums) {
    sum(work, tile, reinterpret_cast<float*>(sums));
  });
}

template <class Format, class Block>
HWY_FLATTEN void unpack_panel(const Tiles& tiles, PanelPlace place, Block* panel) {
  for (size_t vector = 0; vector < kTileGroupVectors; ++vector) {
    const size_t row = tiles.row_of(place.row, vector);
    const uint8_t* next = tiles.tile_of(row) + tiled::tile_head_bytes(Format::kFormat) +
                          place.first_block / Format::kSpanBlocks * Format::kSpanBytes;
    for (Block* block = panel; block != panel + place.blocks;) {
      const SpanScales scales = Format::span_scales(next, row % kTileRows);
      next += Format::kSpanHeadBytes;
      for (size_t index = 0; index < Format::kSpanBlocks; ++index, next += Format::kBlockBytes) {
        (block++)->template unpack<Format>(vector, scales, next, row % kTileRows);
      }
    }
  }
}

template <class Format>
void multiply_format(TileOperands operands) {
  const size_t tokens = operands.product.tokens;
  if (tokens <= kFewTileTokens) {
    operands.sum_scale = WeightBlock<Format>::kSumScale;
    if constexpr (Format::kHasLongGroups) {
      return multiply_few_tiles(operands, tokens == 1 ? sum_long_groups<Format, 1>
                                                      : sum_long_groups<Format, kFewTileTokens>);
    } else {
      return multiply_few_tiles(operands, tokens == 1 ? sum_token<Format> : sum_few<Format>);
    }
  }
#if defined(__AVX512VNNI__)
  if constexpr (is_narrow(Format::kFormat.input)) {
    if (operands.product.prefers_additions) {
      return multiply_batch(operands, unpack_panel<Format, WinogradPanelBlock<Format>>);
    }
  }
#endif
  multiply_batch(operands, unpack_panel<Format, PanelBlock<Format>>);
}

}  // namespace

void multiply_tiles(const Product& product, size_t first_row, size_t end_row) {
  const Tensor& weights = *product.weights;
  if (weights.encoding.layout == Layout::rotated) {
    return multiply_rotated(product, first_row, end_row);
  }
  const TileFormat& format = tiled::format_of(weights.encoding);
  const Tiles tiles{weights.values, static_cast<size_t>(tiled::tile_bytes(format, weights.cols)),
                    divide_up(weights.cols, tiled::kBlockCols), first_row, end_row};
  unroll<kTileFormats.size()>([&]<size_t kIndex>() {
    using Format = Unpacker<kIndex>;
    if (format.dtype == Format::kFormat.dtype && format.pattern.m == Format::kFormat.pattern.m &&
        format.input == Format::kFormat.input) {
      multiply_format<Format>({product, tiles, has_row_scales(format)});
    }
  });
}

}  // namespace lacuna::LACUNA_TIER
