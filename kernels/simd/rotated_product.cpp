// Products with rotated weights. A lane is a row, and its whole sum is one exact integer. So one
// token and a batch give the same bits, though they take different ways.
#include "kernels/simd/rotated_block.h"

namespace lacuna::LACUNA_TIER {
namespace {

using rotated::kSpanCols;
using tiled::kTileRows;

constexpr size_t kPanelRows = kGroupVectors * kLanes;
/// About 16 KiB: half of a first-level cache.
constexpr size_t kPanelSpans = 16384 / (kPanelRows * kSpanCols);
/// The tokens that share the work of unpacking a panel.
constexpr size_t kRunTokens = 128;
static_assert(kRowGrain % kPanelRows == 0 && kRunTokens % kGroupTokens == 0);

using GroupSums = WordVector[kGroupTokens][kGroupVectors];

/// A product's weights and input, as the loops below find their parts.
struct Operands {
  [[nodiscard]] const uint8_t* tile_of(size_t row) const {
    return product.weights->values + rotated::factors_bytes(cols) + row / kTileRows * tile_bytes;
  }

  [[nodiscard]] TokenGroup group_of(size_t token) const { return {token, product.tokens, cols}; }

  /// For one vector of rows. `offset` is one that the weights had, and that no share took out.
  HWY_INLINE void write(WordVector sums, int offset, size_t token, size_t row) const {
    if (row >= end_row) return;
    const Floats d;
    const auto head =
        load_scalar<TokenHead>(product.quantized + group_of(token).head_offset(token));
    const WordVector exact = hn::Sub(sums, hn::Set(Words(), offset * head.level_sum));
    const FloatVector units = load_bytes(d, tile_of(row) + row % kTileRows * sizeof(float));
    store_first(hn::Mul(hn::ConvertTo(d, exact), hn::Mul(units, hn::Set(d, head.scale))), d,
                product.output + token * product.output_stride + row, end_row - row);
  }

  const Product& product;
  size_t tile_bytes;
  size_t end_row;
  size_t cols = product.weights->cols;
  size_t spans = divide_up(cols, kSpanCols);
};

/// Weights of 8 bits have no multiples, so their offset can wait for the end of the row.
template <unsigned kBits>
constexpr int kOffsetOfRow = kBits == 8 ? RowDot<8>::kOffset : 0;

/// Memory is the bound: the weights pass once, in the order of the file.
template <size_t kIndex>
HWY_NOINLINE HWY_FLATTEN void multiply_token(const Operands& operands, size_t first_row) {
  constexpr unsigned kBits = rotated::kFormats[kIndex].bits;
  constexpr size_t kSpanBytes = rotated::span_bytes(rotated::kFormats[kIndex]);
  for (size_t row = first_row; row < operands.end_row; row += kTileRows) {
    WordVector sums[kTileVectors][1][1];
    unroll<kTileVectors>([&]<size_t kVector>() { sums[kVector][0][0] = hn::Zero(Words()); });
    RowInput input{operands.product.quantized + sizeof(TokenHead)};
    const uint8_t* span = operands.tile_of(row) + rotated::kUnitsBytes;
    for (size_t left = operands.spans; left != 0; --left, span += kSpanBytes, input = input + 2) {
      prefetch_ahead<kSpanBytes>(span);
      unroll<2 * kTileVectors>([&]<size_t kPart>() LACUNA_INLINE_LAMBDA {
        constexpr size_t kHalf = kPart / kTileVectors;
        constexpr size_t kVector = kPart % kTileVectors;
        RowDot<kBits>::add(StoredBlock<kIndex, kHalf>(span, kVector), input + kHalf, sums[kVector]);
      });
    }
    unroll<kTileVectors>([&]<size_t kVector>() {
      operands.write(sums[kVector][0][0], kOffsetOfRow<kBits>, 0, row + kVector * kLanes);
    });
  }
}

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
        operands.tile_of(row) + rotated::kUnitsBytes + place.first_span * kSpanBytes;
    for (size_t index = 0; index < place.spans; ++index, span += kSpanBytes) {
      unroll<2>([&]<size_t kHalf>() LACUNA_INLINE_LAMBDA {
        panel[2 * index + kHalf].unpack(StoredBlock<kIndex, kHalf>(span, row % kTileRows / kLanes),
                                        vector);
      });
    }
  }
}

/// Fetches the next rows' weights a little at a time, while the arithmetic goes on.
struct Lookahead {
  HWY_INLINE void advance() {
    for (due += step; done < due; done += kCacheLine) prefetch(weights, done);
  }

  const uint8_t* weights;
  size_t step;
  size_t due;
  size_t done;
};

template <unsigned kPanelBits, size_t kTokens>
HWY_NOINLINE HWY_FLATTEN void add_panel(const PanelBlock<kPanelBits>* panel, size_t blocks,
                                        RowInput input, GroupSums& sums, Lookahead& lookahead) {
  using Dot = RowDot<kPanelBits>;
  using Sums = WordVector[kTokens][kGroupVectors];
  const auto copy = [](const auto& from, auto& to) LACUNA_INLINE_LAMBDA {
    unroll<kTokens * kGroupVectors>([&]<size_t kSum>() LACUNA_INLINE_LAMBDA {
      to[kSum / kGroupVectors][kSum % kGroupVectors] =
          from[kSum / kGroupVectors][kSum % kGroupVectors];
    });
  };
  Sums in_registers;
  Lookahead ahead = lookahead;
  if constexpr (Dot::kHasRoomForSums) copy(sums, in_registers);
  for (const auto* end = panel + blocks; panel != end; ++panel, input = input + kTokens) {
    ahead.advance();
    if constexpr (Dot::kHasRoomForSums) {
      Dot::add(*panel, input, in_registers);
    } else {
      Dot::add(*panel, input, reinterpret_cast<Sums&>(sums));
      // Else the compiler would keep them in registers, and spill what is used more.
      __asm__ volatile("" : : : "memory");
    }
  }
  if constexpr (Dot::kHasRoomForSums) copy(in_registers, sums);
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
  for (size_t first = 0; first < product.tokens; first += kRunTokens) {
    const size_t tokens = smaller(kRunTokens, product.tokens - first);
    const size_t groups = divide_up(tokens, kGroupTokens);
    const size_t step =
        divide_up(operands.tile_bytes * kPanelRows / kTileRows, 2 * operands.spans * groups);
    for (size_t row = first_row; row < operands.end_row; row += kPanelRows) {
      __builtin_memset(static_cast<void*>(sums), 0, groups * sizeof(GroupSums));
      const size_t ahead = operands.tile_bytes * (row % kTileRows + kRowGrain) / kTileRows;
      Lookahead lookahead{
          .weights = operands.tile_of(row), .step = step, .due = ahead, .done = ahead};
      for (size_t span = 0; span < operands.spans; span += kPanelSpans) {
        const PanelPlace place{row, span, smaller(kPanelSpans, operands.spans - span)};
        unpack(operands, place, panel);
        for (size_t index = 0; index < groups; ++index) {
          const TokenGroup group = operands.group_of(first + index * kGroupTokens);
          const RowInput input{product.quantized + group.block_offset(2 * span, group.first)};
          with_constant<kGroupTokens>(group.tokens, [&]<size_t kTokens>() {
            add_panel<kPanelBits, kTokens>(panel, 2 * place.spans, input, sums[index], lookahead);
          });
        }
      }
      for (size_t token = 0; token < tokens; ++token) {
        for (size_t vector = 0; vector < kGroupVectors; ++vector) {
          operands.write(sums[token / kGroupTokens][token % kGroupTokens][vector],
                         kOffsetOfRow<kPanelBits>, first + token, row + vector * kLanes);
        }
      }
    }
  }
}

}  // namespace

void multiply_rotated(const Product& product, size_t first_row, size_t end_row) {
  unroll<sizeof rotated::kFormats / sizeof rotated::kFormats[0]>([&]<size_t kIndex>() {
    constexpr rotated::Format kFormat = rotated::kFormats[kIndex];
    constexpr unsigned kPanelBits = RowDot<kFormat.bits>::kPanelBits;
    if (product.weights->encoding.dtype != kFormat.dtype) return;
    const Operands operands{product, rotated::tile_bytes(kFormat, product.weights->cols), end_row};
    if (product.tokens == 1) return multiply_token<kIndex>(operands, first_row);
    multiply_batch<kPanelBits>(operands, first_row, unpack_panel<kIndex, kPanelBits>);
  });
}

}  // namespace lacuna::LACUNA_TIER
