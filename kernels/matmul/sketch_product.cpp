// The upper bounds that a sketch gives. Memory is the bound.
#include "kernels/prefetch.h"
#include "kernels/unpack/rotated_block.h"

namespace lacuna::LACUNA_TIER {
namespace {

/// As a RowDot takes it. A code stands for itself less 1.5.
struct SketchBlock {
  template <size_t kStep>
  [[nodiscard]] HWY_INLINE OctetVector step(size_t /*vector*/) const {
    return bit_field<kStep % 4 * 2, 2, 0>(
        load_bytes(Octets(), planes + kStep / 4 * tiled::kPlaneBytes));
  }

  static HWY_INLINE WordVector sub_scales(size_t /*vector*/) {
    return hn::Set(Words(), kSumsInPairs ? 0x10001 : 1);
  }

  const uint8_t* planes;
};

template <bool kFetches>
HWY_INLINE void bound_tile(const sketch::Product& product, const uint8_t* tile,
                           const sketch::Bounding& token, size_t row, size_t end_row) {
  const Floats d;
  const Prefetcher prefetcher(product.fetching);
  WordVector sums[kTileVectors][1][1];
  unroll<kTileVectors>([&]<size_t kVector>() { sums[kVector][0][0] = hn::Zero(Words()); });
  RowInput input{token.quantized + sizeof(TokenHead)};
  if (kFetches) prefetcher.pass<sketch::kHeadBytes>(tile);
  const uint8_t* end = tile + sketch::tile_bytes(product.cols);
  for (const uint8_t* block = tile + sketch::kHeadBytes; block != end;
       block += sketch::kBlockBytes) {
    if (kFetches) prefetcher.pass<sketch::kBlockBytes>(block);
    unroll<kTileVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
      RowDot<2>::add(SketchBlock{block + kVector * kLanes * tiled::kSlots}, input, sums[kVector]);
    });
    input = input + 1;
  }
  const auto head = load_scalar<TokenHead>(token.quantized);
  const FloatVector halves =
      hn::Set(d, (RowDot<2>::kOffset - 1.5F) * static_cast<float>(head.level_sum));
  unroll<kTileVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
    const size_t first = row + kVector * kLanes;
    if (first >= end_row) return;
    const uint8_t* scales = tile + kVector * kLanes * sizeof(float);
    const FloatVector above = hn::MulAdd(load_bytes(d, scales + rotated::kScalesBytes),
                                         hn::Set(d, token.margin), hn::Set(d, token.offset));
    const FloatVector bounds =
        hn::MulAdd(hn::Add(hn::ConvertTo(d, sums[kVector][0][0]), halves),
                   hn::Mul(load_bytes(d, scales), hn::Set(d, head.scale)), above);
    store_first(bounds, d, token.bounds + first, end_row - first);
  });
}

}  // namespace

HWY_FLATTEN void bound_rows(const sketch::Product& product, size_t first_row, size_t end_row) {
  for (size_t row = first_row; row < end_row; row += tiled::kTileRows) {
    const uint8_t* tile = product.tiles + row / tiled::kTileRows * sketch::tile_bytes(product.cols);
    bound_tile<true>(product, tile, product.inputs[0], row, end_row);
    for (size_t token = 1; token < product.count; ++token) {
      bound_tile<false>(product, tile, product.inputs[token], row, end_row);
    }
  }
}

}  // namespace lacuna::LACUNA_TIER
