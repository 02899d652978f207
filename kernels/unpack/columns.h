// Decodes one vector's rows of a matrix into floats, as [column][row]. Rotated weights stay in
// their basis.
#pragma once

#include "formats/weights/codec.h"
#include "kernels/prefetch.h"
#include "kernels/unpack/rotated_block.h"

namespace lacuna::LACUNA_TIER {

/// Writes a step's four columns, and returns their end.
HWY_INLINE float* write_columns(OctetVector levels, FloatVector scales, FloatVector minimums,
                                float* columns) {
  const Floats d;
  unroll<tiled::kSlots>([&]<size_t kSlot>() LACUNA_INLINE_LAMBDA {
    const WordVector level =
        hn::ShiftRight<24>(hn::ShiftLeft<24 - 8 * kSlot>(hn::BitCast(Words(), levels)));
    hn::StoreU(hn::MulAdd(hn::ConvertTo(d, level), scales, minimums), d, columns + kSlot * kLanes);
  });
  return columns + tiled::kSlots * kLanes;
}

template <size_t kIndex>
HWY_NOINLINE HWY_FLATTEN void read_rotated_columns(const Tensor& weights, size_t row,
                                                   float* columns) {
  constexpr rotated::Format kFormat = rotated::kFormats[kIndex];
  constexpr size_t kSpanBytes = rotated::span_bytes(kFormat);
  const Floats d;
  const Prefetcher prefetcher(Fetching::in_order);
  const size_t lane = row % tiled::kTileRows;
  const uint8_t* span = weights.values + rotated::tile_offset(kFormat, weights.cols, row);
  const FloatVector row_scales = load_bytes(d, span + lane * sizeof(float));
  span += rotated::kScalesBytes;
  for (size_t col = 0; col < weights.cols; col += rotated::kSpanCols, span += kSpanBytes) {
    prefetcher.pass<kSpanBytes>(span);
    unroll<2>([&]<size_t kHalf>() LACUNA_INLINE_LAMBDA {
      const StoredBlock<kIndex, kHalf> block(span, lane / kLanes);
      FloatVector scales = row_scales;
      if constexpr (rotated::has_sub_scales(kFormat)) {
        // In either of the tiers' forms, the low half of a lane has it.
        scales = hn::Mul(
            scales, hn::ConvertTo(d, hn::ShiftRight<16>(hn::ShiftLeft<16>(block.sub_scales(0)))));
      }
      unroll<rotated::kSteps>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
        columns = write_columns(block.template step<kStep, 0>(0), scales, hn::Zero(d), columns);
      });
    });
  }
}

/// For a dense format.
template <class Format>
HWY_NOINLINE HWY_FLATTEN void read_tiled_columns(const Tensor& weights, size_t row,
                                                 float* columns) {
  const Floats d;
  const Prefetcher prefetcher(Fetching::in_order);
  const size_t lane = row % tiled::kTileRows;
  const size_t spans = divide_up(weights.cols, Format::kSpanBlocks * tiled::kBlockCols);
  constexpr size_t kHeadBytes = tiled::tile_head_bytes(Format::kFormat);
  const uint8_t* next =
      weights.values + row / tiled::kTileRows * (kHeadBytes + spans * Format::kSpanBytes);
  const FloatVector row_scales =
      kHeadBytes == 0 ? hn::Set(d, 1) : load_bytes(d, next + lane * sizeof(float));
  next += kHeadBytes;
  for (size_t left = spans; left != 0; --left) {
    const SpanScales of_span = Format::span_scales(next, lane);
    next += Format::kSpanHeadBytes;
    for (size_t index = 0; index < Format::kSpanBlocks; ++index, next += Format::kBlockBytes) {
      prefetcher.pass<Format::kBlockBytes>(next);
      unroll<Format::kSteps>([&]<size_t kStep>() LACUNA_INLINE_LAMBDA {
        constexpr size_t kGroup = kStep / Format::kGroupSteps;
        const FloatVector scales =
            Format::template group_scales<kGroup, false>(of_span.of_levels, next, lane);
        FloatVector minimums = hn::Zero(d);
        if constexpr (Format::kHasMinimums) {
          minimums = Format::template group_scales<kGroup, true>(of_span.of_minimums, next, lane);
        }
        columns = write_columns(Format::template levels<kStep>(next, lane),
                                hn::Mul(scales, row_scales), minimums, columns);
      });
    }
  }
}

/// `columns` has room for the padded ones, which may stay as they are. `spare` has room for a row.
HWY_INLINE void read_columns(const Tensor& weights, size_t row, float* columns, float* spare) {
  const Encoding encoding = weights.encoding;
  void (*read)(const Tensor&, size_t, float*) = nullptr;
  unroll<rotated::kFormats.size()>([&]<size_t kIndex>() {
    constexpr Dtype kDtype = rotated::kFormats[kIndex].dtype;
    if (encoding.layout == Layout::rotated && encoding.dtype == kDtype)
      read = read_rotated_columns<kIndex>;
  });
  unroll<kTileFormats.size()>([&]<size_t kIndex>() {
    using Format = Unpacker<kIndex>;
    if constexpr (!Format::kIsSparse) {
      const bool is_dense_tiled = encoding.layout == Layout::tiled && encoding.pattern.m == 0;
      if (is_dense_tiled && encoding.dtype == Format::kFormat.dtype)
        read = read_tiled_columns<Format>;
    }
  });
  if (read != nullptr) return read(weights, row, columns);
  for (size_t lane = 0; lane < kLanes; ++lane) {
    decode(weights, smaller(row + lane, weights.rows - 1), 0, weights.cols, spare);
    for (size_t col = 0; col < weights.cols; ++col) columns[col * kLanes + lane] = spare[col];
  }
}

}  // namespace lacuna::LACUNA_TIER
