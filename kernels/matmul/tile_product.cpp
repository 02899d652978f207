// Products with tiled weights. This walks over the tiles and the runs of tokens, for every format.
// The sums come from the format's own loops, in tile_sums.h.
#include "kernels/matmul/tile_sums.h"

namespace lacuna::LACUNA_TIER {
namespace {

using tiled::kTileRows;

/// Up to this many tokens, reading the weights in one stream gains more than sharing an input does.
constexpr size_t kOneTileTokens = 8;

/// The tiles whose blocks fit in the registers together.
constexpr size_t kMostTiles = divide_up(kBlocksInRegisters * kLanes, kTileRows);
static_assert(kMostTiles <= 2 && kRowGrain % (kMostTiles * kTileRows) == 0);

struct FormatLoops {
  using Sum = void (*)(const TileWork& work, float* sums);

  float sum_scale;  ///< What the sums must be multiplied by.
  Sum one_token;
  Sum few_tokens;   ///< Of one tile.
  Sum many_tokens;  ///< Of `kMostTiles`.
};

FormatLoops loops_for(const TileFormat& format) {
  FormatLoops loops{};
  unroll<kTileFormats.size()>([&]<size_t kIndex>() {
    using Format = Unpacker<kIndex>;
    if (format.dtype == Format::kFormat.dtype && format.pattern.m == Format::kFormat.pattern.m) {
      constexpr size_t kGroupTokens = Format::kIsSparse ? kSparseTokens : kTokensInRegisters;
      loops = {WeightBlock<Format>::kSumScale, sum_token<Format>, sum_run<Format, 1>,
               sum_run<Format, kMostTiles, kGroupTokens>};
    }
  });
  return loops;
}

HWY_FLATTEN void multiply_run(const Product& product, const TileFormat& format, const TokenRun& run,
                              size_t first_row, size_t end_row) {
  const Floats d;
  const FormatLoops loops = loops_for(format);
  TileWork work{.spans = nullptr,
                .tile_bytes = static_cast<size_t>(tiled::tile_bytes(format, product.weights->cols)),
                .blocks = run.blocks,
                .levels = product.quantized + run.levels_offset,
                .heads = product.quantized + run.heads_offset,
                .tokens = run.tokens,
                .fetching = product.fetching};
  alignas(kCacheLine) float sums[TokenRun::kMostTokens * kMostTiles * kTileRows];
  for (size_t row = first_row, rows = 0; row < end_row; row += rows) {
    const uint8_t* tiles = product.weights->values + row / kTileRows * work.tile_bytes;
    work.spans = tiles + tiled::tile_head_bytes(format);
    const bool takes_most =
        run.tokens > kOneTileTokens && end_row - row > (kMostTiles - 1) * kTileRows;
    rows = (takes_most ? kMostTiles : 1) * kTileRows;
    if (run.tokens == 1) {
      loops.one_token(work, sums);
    } else {
      __builtin_memset(sums, 0, run.tokens * rows * sizeof(float));
      (takes_most ? loops.many_tokens : loops.few_tokens)(work, sums);
    }
    for (size_t at = 0; at < rows && row + at < end_row; at += kLanes) {
      FloatVector scales = hn::Set(d, loops.sum_scale);
      if (has_row_scales(format)) {
        const uint8_t* tile = tiles + at / kTileRows * work.tile_bytes;
        scales = hn::Mul(load_bytes(d, tile + at % kTileRows * sizeof(float)), scales);
      }
      float* output = output_of(product, run.first, row + at);
      for (size_t token = 0; token < run.tokens; ++token, output += product.output_stride) {
        store_first(hn::Mul(hn::Load(d, sums + token * rows + at), scales), d, output,
                    end_row - row - at);
      }
    }
  }
}

}  // namespace

void multiply_tiles(const Product& product, size_t first_row, size_t end_row) {
  if (product.weights->encoding.layout == Layout::rotated) {
    return multiply_rotated(product, first_row, end_row);
  }
  const TileFormat& format = tiled::format_of(product.weights->encoding);
  for (size_t token = 0; token < product.tokens; token += TokenRun::kMostTokens) {
    const TokenRun run(token, product.tokens, product.weights->cols, format.input);
    multiply_run(product, format, run, first_row, end_row);
  }
}

}  // namespace lacuna::LACUNA_TIER
