// The rotated layout: tiles of 16 rows, as in tiled.h, of weights in another basis.
//
// Each column has a *factor*. The input is multiplied by the factors, and then goes through a
// Hadamard transform; the stored weights meet the result. That leaves no outlier on either side, so
// one scale serves a whole row, and one a whole token. A stored weight is the row's scale x a
// block's sub-scale x a level. The last two make a signed byte, so a row is summed in integers.
// docs/format.md has the bits.
#pragma once

#include "formats/weights/tiled.h"

namespace lacuna::rotated {

using tiled::kBlockCols;
using tiled::kPlaneBytes;
using tiled::kSlots;
using tiled::kTileRows;

constexpr size_t kSteps = kBlockCols / kSlots;
/// Two blocks share a byte of sub-scales for each row. Rows are padded to whole spans.
constexpr size_t kSpanCols = 2 * kBlockCols;
constexpr size_t kWidestTransform = 512;
/// So many products of 128 x 127 fit in 32 bits.
constexpr size_t kMaxCols = size_t{1} << 17;

struct Format : Rotation {
  Dtype dtype;
  unsigned bits;
};

/// From the narrowest to the widest.
inline constexpr auto kFormats = [] {
  constexpr auto kWidestFirst = from_weight_types<Format, [](const WeightType& type, auto add) {
    if (type.layouts.rotated.reach != 0) add({type.layouts.rotated, type.dtype, type.bits});
  }>();
  auto formats = kWidestFirst;
  for (size_t i = 0; i < formats.size(); ++i) formats[i] = kWidestFirst[formats.size() - 1 - i];
  return formats;
}();

// These are static, because kernel tiers use them.

static constexpr bool has_sub_scales(const Format& format) { return format.bits != 8; }

static constexpr InputForm input_form(unsigned bits) {
  return bits <= kNarrowBits ? InputForm::rotated_narrow : InputForm::rotated;
}

/// A level plus this is its code. Those of 8 bits are in two's complement.
static constexpr int code_offset(const Format& format) {
  return format.bits == 8 ? 0 : 1 << (format.bits - 1);
}

static constexpr size_t padded_cols(size_t cols) { return round_up(cols, kSpanCols); }

/// The transforms lie side by side, each as wide as it can be. This one starts at `first_col`.
static constexpr size_t transform_cols(size_t first_col, size_t cols) {
  size_t width = kWidestTransform;
  while (first_col + width > padded_cols(cols)) width /= 2;
  return width;
}

/// Calls `visit(first, width)` for each transform within `count` columns from `first_col` on.
/// There, `first` counts from `first_col`.
static void for_each_transform(size_t first_col, size_t count, size_t cols, const auto& visit) {
  for (size_t at = 0, width = 0; at < count; at += width) {
    width = transform_cols(first_col + at, cols);
    visit(at, width);
  }
}
static void for_each_transform(size_t cols, const auto& visit) {
  for_each_transform(0, cols, cols, visit);
}

/// The factors are in bf16, before the first tile.
static constexpr size_t factors_bytes(size_t cols) { return padded_cols(cols) * sizeof(uint16_t); }

constexpr size_t kScalesBytes = kTileRows * sizeof(float);

static constexpr size_t span_head_bytes(const Format& format) {
  return has_sub_scales(format) ? kTileRows : 0;
}

static constexpr size_t block_bytes(const Format& format) { return format.bits * kPlaneBytes; }

static constexpr size_t span_bytes(const Format& format) {
  return span_head_bytes(format) + 2 * block_bytes(format);
}

static constexpr size_t tile_bytes(const Format& format, size_t cols) {
  return kScalesBytes + divide_up(cols, kSpanCols) * span_bytes(format);
}

static constexpr size_t tile_offset(const Format& format, size_t cols, size_t row) {
  return factors_bytes(cols) + row / kTileRows * tile_bytes(format, cols);
}

/// A block has a plane for each bit of a code. The first steps fill the planes' bytes from below
/// with whole codes, which are the cheapest to unpack. The bits that are left at the top make one
/// string, plane after plane, from which the last steps take theirs.
///
/// This is the part of a step's codes that starts at their bit `first_bit`.
static constexpr tiled::CodePart code_part(unsigned bits, size_t step, unsigned first_bit) {
  const size_t whole = 8 / bits;
  if (step < whole * bits) {
    return {step / whole * kPlaneBytes, static_cast<unsigned>(step % whole * bits), bits};
  }
  const unsigned spare = 8 % bits;
  const size_t at = (step - whole * bits) * bits + first_bit;
  const auto left = static_cast<unsigned>(spare - at % spare);
  return {at / spare * kPlaneBytes, 8 - left, left < bits - first_bit ? left : bits - first_bit};
}

/// Null for a type that has no rotated form.
const Format* find_format(Dtype dtype);

}  // namespace lacuna::rotated
