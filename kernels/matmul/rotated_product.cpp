// Products with rotated weights. A lane is a row, and its whole sum is one exact integer. So one
// token and a batch give the same bits, though they take different ways.
#include "kernels/prefetch.h"
#include "kernels/unpack/rotated_block.h"

namespace lacuna::LACUNA_TIER {
namespace {

using rotated::kSpanCols;
using tiled::kTileRows;

constexpr size_t kPanelRows = kGroupVectors * kLanes;
/// About 16 KiB: half of a first-level cache.
constexpr size_t kPanelSpans = 16384 / (kPanelRows * kSpanCols);
/// The tokens that share the work of unpacking a panel.
constexpr size_t kRunTokens = round_up(kSliceTokens, kGroupTokens);
static_assert(kBatchRowGrain % kPanelRows == 0);

using GroupSums = WordVector[kGroupTokens][kGroupVectors];

/// A product's weights and input, as the loops below find their parts.
struct Operands {
  [[nodiscard]] const uint8_t* tile_of(size_t row) const {
    return tiles + row / kTileRows * tile_bytes;
  }

  [[nodiscard]] TokenGroup group_of(size_t token) const { return {token, product.tokens, cols}; }

  /// For the rows from `row` on, as [token][kVectors]. `offset` is one that the weights had, and
  /// that no share took out.
  template <size_t kVectors>
  HWY_INLINE void write(const WordVector (*sums)[kVectors], int offset, const TokenGroup& group,
                        size_t row) const {
    const Floats d;
    const uint8_t* heads = product.quantized + group.offset;
    const size_t stride = product.output_stride;
    for (size_t vector = 0; vector < kVectors && row < end_row; ++vector, row += kLanes) {
      const FloatVector scales = load_bytes(d, tile_of(row) + row % kTileRows * sizeof(float));
      float* output = output_of(product, group.first, row);
      const size_t rows = end_row - row;
      for (size_t token = 0; token < group.tokens; ++token, output += stride) {
        const auto head = load_scalar<TokenHead>(heads + token * sizeof(TokenHead));
        const WordVector exact =
            hn::Sub(sums[token][vector], hn::Set(Words(), offset * head.level_sum));
        store_first(hn::Mul(hn::ConvertTo(d, exact), hn::Mul(scales, hn::Set(d, head.scale))), d,
                    output, rows);
      }
    }
  }

  const Product& product;
  size_t tile_bytes;
  size_t end_row;
  size_t cols = product.weights->cols;
  size_t spans = divide_up(cols, kSpanCols);
  const uint8_t* tiles = product.weights->values + rotated::factors_bytes(cols);
};

/// Weights of 8 bits have no sub-scales, so their offset can wait for the end of the row.
template <template <unsigned> class Dot, unsigned kBits>
constexpr int kOffsetOfRow = kBits == 8 ? Dot<8>::kOffset : 0;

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
  for (size_t left = operands.spans; left != 0; --left, span += kSpanBytes, input = input + 2) {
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
  for (size_t left = operands.spans; left != 0; --left, span += kSpanBytes) {
    unroll<2>([&]<size_t kHalf>() LACUNA_INLINE_LAMBDA {
      prefetcher.pass<kSpanBytes / 2>(span + kHalf * kSpanBytes / 2);
      for (size_t vector = 0; vector < kTileVectors; ++vector) {
        UnpackedBlock<kBits, 1> block;
        block.unpack(StoredBlock<kIndex, kHalf>(span, vector), 0);
        for (size_t token = 0; token < tokens; ++token) {
          add_block<kBits>(block, input + token, sums[token][vector]);
        }
      }
      input = input + tokens;
    });
  }
}

/// Memory is the bound: the weights pass once, in the order of the file.
void multiply_few(const Operands& operands, size_t first_row, int offset,
                  void (*sum)(const Operands&, const uint8_t*, TileSums*)) {
  const TokenGroup group = operands.group_of(0);
  TileSums sums[kFewTokens];
  for (size_t row = first_row; row < operands.end_row; row += kTileRows) {
    sum(operands, operands.tile_of(row) + rotated::kScalesBytes, sums);
    operands.write(sums, offset, group, row);
  }
}

/// The rows whose sums are in the registers together.
template <unsigned kPanelBits>
using PanelBlock = UnpackedBlock<kPanelBits, kGroupVectors>;

/// Some spans of a panel's rows.
struct PanelPlace {
  size_t row;
  size_t first_span;
  size_t spans;
};

template <size_t kIndex, unsigned kPanelBits>
HWY_FLATTEN void unpack_panel(const Operands& operands, PanelPlace place,
                              PanelBlock<kPanelBits>* panel) {
  constexpr size_t kSpanBytes = rotated::span_bytes(rotated::kFormats[kIndex]);
  for (size_t vector = 0; vector < kGroupVectors; ++vector) {
    // Rows past the end may have no tile. Their sums are not written.
    const size_t wanted = place.row + vector * kLanes;
    const size_t row = wanted < operands.end_row ? wanted : place.row;
    const uint8_t* span =
        operands.tile_of(row) + rotated::kScalesBytes + place.first_span * kSpanBytes;
    for (size_t index = 0; index < place.spans; ++index, span += kSpanBytes) {
      unroll<2>([&]<size_t kHalf>() LACUNA_INLINE_LAMBDA {
        panel[2 * index + kHalf].unpack(StoredBlock<kIndex, kHalf>(span, row % kTileRows / kLanes),
                                        vector);
      });
      if constexpr (kSumsInPairs) panel[2 * index].weave_with(panel[2 * index + 1], vector);
    }
  }
}

/// sums = earlier + the panel's products with a group of tokens.
template <unsigned kPanelBits, size_t kTokens>
HWY_NOINLINE HWY_FLATTEN void add_panel(const PanelBlock<kPanelBits>* panel, size_t blocks,
                                        RowInput input, bool starts, GroupSums& sums,
                                        Lookahead& lookahead) {
  using Dot = PanelDot<kPanelBits>;
  constexpr size_t kRoom = round_up(kTokens, Dot::kTokenGrain);
  WordVector in_registers[kRoom][kGroupVectors];
  const auto for_each_sum = [&](const auto& body) LACUNA_INLINE_LAMBDA {
    unroll<kRoom * kGroupVectors>([&]<size_t kSum>() LACUNA_INLINE_LAMBDA {
      body(in_registers[kSum / kGroupVectors][kSum % kGroupVectors],
           sums[kSum / kGroupVectors][kSum % kGroupVectors]);
    });
  };
  Lookahead ahead = lookahead;
  const auto* end = panel + blocks;
  if constexpr (RowDot<kPanelBits>::kHasRoomForSums) {
    for_each_sum([](WordVector& held, WordVector& /*stored*/) { held = hn::Zero(Words()); });
    for (; panel != end; panel += Dot::kBlocks, input = input + Dot::kBlocks * kTokens) {
      ahead.advance();
      Dot::template add<kTokens>(panel, input, in_registers);
    }
    Dot::exchange(in_registers);
    if (!starts) {
      for_each_sum([](WordVector& held, WordVector& stored) { held = hn::Add(held, stored); });
    }
    for_each_sum([](WordVector& held, WordVector& stored) { stored = held; });
  } else {
    if (starts) __builtin_memset(static_cast<void*>(sums), 0, sizeof sums);
    for (; panel != end; panel += Dot::kBlocks, input = input + Dot::kBlocks * kTokens) {
      ahead.advance();
      Dot::template add<kTokens>(panel, input, reinterpret_cast<decltype(in_registers)&>(sums));
      // Else the compiler would keep them in registers, and spill what is used more.
      __asm__ volatile("" : : : "memory");
    }
  }
  lookahead = ahead;
}

/// Arithmetic is the bound: a panel is unpacked once for a run of tokens, and each group of those
/// sums along it in registers.
template <unsigned kPanelBits>
void multiply_batch(const Operands& operands, size_t first_row,
                    void (*unpack)(const Operands&, PanelPlace, PanelBlock<kPanelBits>*)) {
  const Product& product = operands.product;
  PanelBlock<kPanelBits> panel[2 * kPanelSpans];
  GroupSums sums[kRunTokens / kGroupTokens];
  const size_t panel_bytes = operands.tile_bytes * kPanelRows / kTileRows;
  for (size_t first = 0; first < product.tokens; first += kRunTokens) {
    const size_t groups = divide_up(smaller(kRunTokens, product.tokens - first), kGroupTokens);
    for (size_t row = first_row; row < operands.end_row; row += kPanelRows) {
      const size_t rows_ahead = row % kTileRows + larger(kPanelRows, kTileRows);
      const size_t turns = 2 * operands.spans / PanelDot<kPanelBits>::kBlocks * groups;
      Lookahead lookahead(operands.tile_of(row), operands.tile_bytes * rows_ahead / kTileRows,
                          panel_bytes, turns, product.fetching);
      for (size_t span = 0; span < operands.spans; span += kPanelSpans) {
        const PanelPlace place{row, span, smaller(kPanelSpans, operands.spans - span)};
        unpack(operands, place, panel);
        for (size_t index = 0; index < groups; ++index) {
          const TokenGroup group = operands.group_of(first + index * kGroupTokens);
          const RowInput input{product.quantized + group.block_offset(2 * span, group.first)};
          with_constant<kGroupTokens>(group.tokens, [&]<size_t kTokens>() {
            add_panel<kPanelBits, kTokens>(panel, 2 * place.spans, input, span == 0, sums[index],
                                           lookahead);
          });
          // At once, so that these stores wait for the memory while the next group is summed.
          if (span + place.spans == operands.spans) {
            operands.write(sums[index], kOffsetOfRow<PanelDot, kPanelBits>, group, row);
          }
        }
      }
    }
  }
}

}  // namespace

void multiply_rotated(const Product& product, size_t first_row, size_t end_row) {
  unroll<rotated::kFormats.size()>([&]<size_t kIndex>() {
    constexpr rotated::Format kFormat = rotated::kFormats[kIndex];
    constexpr unsigned kPanelBits = RowDot<kFormat.bits>::kPanelBits;
    if (product.weights->encoding.dtype != kFormat.dtype) return;
    const Operands operands{product, rotated::tile_bytes(kFormat, product.weights->cols), end_row};
    if (product.tokens > kFewTokens) {
      return multiply_batch<kPanelBits>(operands, first_row, unpack_panel<kIndex, kPanelBits>);
    }
    multiply_few(operands, first_row, kOffsetOfRow<RowDot, kFormat.bits>,
                 product.tokens == 1 ? sum_for_token<kIndex> : sum_for_few<kIndex>);
  });
}

}  // namespace lacuna::LACUNA_TIER
