// The order in which a product takes its tiles and its tokens, for both layouts.
//
// In a batch, arithmetic is the bound. A *panel*, some rows and columns of the weights, is unpacked
// into the first-level cache. Then each group of tokens sums along it in registers.
#pragma once

#include "formats/weights/tiled.h"
#include "kernels/prefetch.h"

namespace lacuna::LACUNA_TIER {

/// Where the tiles of a product are.
struct Tiles {
  [[nodiscard]] const uint8_t* tile_of(size_t row) const {
    return start + row / tiled::kTileRows * tile_bytes;
  }

  /// Of a vector of rows, in tiles that start with them.
  [[nodiscard]] HWY_INLINE FloatVector row_scales(size_t row) const {
    return load_bytes(Floats(), tile_of(row) + row % tiled::kTileRows * sizeof(float));
  }

  /// The first row of a panel's vector. Rows past the end may have no tile, so others stand in.
  [[nodiscard]] size_t row_of(size_t panel_row, size_t vector) const {
    const size_t row = panel_row + vector * kLanes;
    return row < end_row ? row : panel_row;
  }

  const uint8_t* start;
  size_t tile_bytes;
  size_t blocks;
  size_t first_row;
  size_t end_row;
};

struct PanelPlace {
  size_t row;
  size_t first_block;
  size_t blocks;
};

/// `Operands` says where a layout has its parts:
///
///   product, tiles
///   input_at<Block>(token, tokens, block)   of the group of `tokens` that starts at `token`
///   row_scales(row)                         of a vector of rows
///   finisher(token, index)                  turns the sums of a group's token into results
///
/// `Block` is 32 columns of a panel. See plain_panel.h for its members.
template <class Operands, class Block>
class PanelWalk {
 public:
  using Unpack = void (*)(const Tiles& tiles, PanelPlace place, Block* panel);

  explicit PanelWalk(const Operands& operands) : operands_(operands) {}

  void multiply(Unpack unpack) {
    const Tiles& tiles = operands_.tiles;
    const size_t all_tokens = operands_.product.tokens;
    for (size_t first = 0; first < all_tokens; first += kRunTokens) {
      const size_t tokens = smaller(kRunTokens, all_tokens - first);
      const size_t whole = tokens / kTokens;
      const size_t left = tokens % kTokens;
      const size_t short_tokens = smaller(left, kShortTokens);
      for (size_t row = tiles.first_row; row < tiles.end_row; row += kRows) {
        fetch_rows_after(row, whole + (left == 0 ? 0 : left / short_tokens));
        for (size_t block = 0, count = 0; block < tiles.blocks; block += count) {
          count = tiles.blocks - block <= kMostBlocks ? tiles.blocks - block : kPanelBlocks;
          const PanelPlace place{row, block, count};
          unpack(tiles, place, panel_);
          add_groups<kTokens>(place, first, sums_, whole);
          if (left == 0) continue;
          with_constant<kShortTokens>(short_tokens, [&]<size_t kCount>() {
            add_groups<kCount>(place, first + whole * kTokens, sums_ + whole, left / kCount);
          });
        }
      }
    }
  }

 private:
  using Sum = typename Operands::Sum;
  static constexpr size_t kTokens = Operands::kTokens;
  /// The tokens that fill no group are one short group, or else each is one.
  static constexpr size_t kShortTokens = Operands::kHasShortGroups ? kTokens - 1 : 1;
  static constexpr size_t kVectors = Block::kVectors;
  using GroupSums = Sum[round_up(kTokens, Block::kTokenGrain)][kVectors];

  static constexpr size_t kRows = kVectors * kLanes;
  static_assert(kBatchRowGrain % kRows == 0);
  /// Whole spans, with 16 KiB of weights: half of a first-level cache.
  static constexpr size_t kPanelBlocks = smaller(32, 16384 / (kRows * tiled::kBlockCols));
  /// A short rest is not worth a panel of its own.
  static constexpr size_t kMostBlocks = kPanelBlocks * 5 / 4;
  /// The tokens that share the work of unpacking.
  static constexpr size_t kRunTokens = round_up(kSliceTokens, kTokens);

  void fetch_rows_after(size_t row, size_t groups) {
    using tiled::kTileRows;
    const Tiles& tiles = operands_.tiles;
    const size_t rows_ahead = row % kTileRows + larger(kRows, kTileRows);
    lookahead_ = {tiles.tile_of(row), tiles.tile_bytes * rows_ahead / kTileRows,
                  tiles.tile_bytes * kRows / kTileRows, tiles.blocks / Block::kBlocks * groups,
                  operands_.product.fetching};
  }

  /// Adds the panel's products with `groups` of `kCount` tokens each to `stored`. After the last
  /// panel of the rows, it writes their results instead.
  template <size_t kCount>
  HWY_NOINLINE HWY_FLATTEN void add_groups(PanelPlace place, size_t token, GroupSums* stored,
                                           size_t groups) {
    constexpr size_t kRoom = round_up(kCount, Block::kTokenGrain);
    const Operands operands = operands_;
    const Block* const end = panel_ + place.blocks;
    const bool is_last = place.first_block + place.blocks == operands.tiles.blocks;
    Lookahead ahead = lookahead_;
    for (; groups != 0; --groups, ++stored, token += kCount) {
      Sum sums[kRoom][kVectors];
      unroll_both<kRoom, kVectors>([&]<size_t kToken, size_t kVector>() LACUNA_INLINE_LAMBDA {
        sums[kToken][kVector] =
            place.first_block == 0 ? hn::Zero(hn::DFromV<Sum>()) : (*stored)[kToken][kVector];
      });
      auto input = operands.template input_at<Block>(token, kCount, place.first_block);
      for (const Block* block = panel_; block != end; block += Block::kBlocks) {
        ahead.advance();
        // Else the compiler would keep them in registers, and spill what is used more.
        if constexpr (!Block::kHasRoomForSums) __asm__ volatile("" : : "r"(sums) : "memory");
        block->template add<kCount>(input, sums);
        input = input + Block::kBlocks * kCount;
      }
      if (is_last) {
        Block::exchange(sums);
        write<kCount>(operands, place.row, token, sums);
      } else {
        unroll_both<kRoom, kVectors>([&]<size_t kToken, size_t kVector>() LACUNA_INLINE_LAMBDA {
          (*stored)[kToken][kVector] = sums[kToken][kVector];
        });
      }
    }
    lookahead_ = ahead;
  }

  template <size_t kCount>
  static HWY_INLINE void write(const Operands& operands, size_t row, size_t token,
                               const Sum (*sums)[kVectors]) {
    const Product& product = operands.product;
    float* const output = output_of(product, token, row);
    const size_t rows = operands.tiles.end_row - row;
    float cut[kCount][kRows];
    float* target = rows >= kRows ? output : cut[0];
    const size_t stride = rows >= kRows ? product.output_stride : kRows;
    FloatVector scales[kVectors];
    unroll<kVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
      scales[kVector] = operands.row_scales(operands.tiles.row_of(row, kVector));
    });
    unroll<kCount>([&]<size_t kToken>() LACUNA_INLINE_LAMBDA {
      const auto finish = operands.finisher(token, kToken);
      unroll<kVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
        hn::StoreU(finish(sums[kToken][kVector], scales[kVector]), Floats(),
                   target + kVector * kLanes);
      });
      target += stride;
    });
    for (size_t index = 0; HWY_UNLIKELY(rows < kRows) && index < kCount; ++index) {
      __builtin_memcpy(output + index * product.output_stride, cut[index], rows * sizeof(float));
    }
  }

  Block panel_[kMostBlocks];
  GroupSums sums_[kRunTokens / kTokens + (Operands::kHasShortGroups ? 0 : kTokens - 2)];
  const Operands& operands_;
  Lookahead lookahead_;
};

template <class Operands, class Block>
HWY_NOINLINE void multiply_batch(const Operands& operands,
                                 void (*unpack)(const Tiles&, PanelPlace, Block*)) {
  PanelWalk<Operands, Block>(operands).multiply(unpack);
}

/// Memory is the bound: each tile passes once, in the order of the file, through `sum(tile, sums)`.
template <size_t kMostTokens, class Operands>
HWY_INLINE void multiply_few(const Operands& operands, const auto& sum) {
  using tiled::kTileRows;
  const Product& product = operands.product;
  const Tiles& tiles = operands.tiles;
  const Prefetcher prefetcher(product.fetching);
  typename Operands::Sum sums[kMostTokens][kTileRows / kLanes];
  for (size_t row = tiles.first_row; row < tiles.end_row; row += kLanes) {
    if (row % kTileRows == 0) {
      // The row scales, which `sum` passes over.
      prefetcher.pass<kCacheLine>(tiles.tile_of(row));
      prefetch(tiles.tile_of(row), 0);
      sum(tiles.tile_of(row), sums);
    }
    const FloatVector scales = operands.row_scales(row);
    for (size_t token = 0; token < product.tokens; ++token) {
      const auto finish = operands.finisher(0, token);
      store_first(finish(sums[token][row % kTileRows / kLanes], scales), Floats(),
                  output_of(product, token, row), tiles.end_row - row);
    }
  }
}

}  // namespace lacuna::LACUNA_TIER
