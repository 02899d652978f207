// Every type that a weight can have. The codec, the rounding grid, the kernels' dispatch, the
// program's choices, the tests and the benchmarks all derive from these tables.
//
// Plain data and static functions, because every kernel tier includes this.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lacuna {

/// The values are the codes in a blob's header.
enum class Dtype : uint8_t { fp32 = 0, fp16 = 1, bf16 = 2, fp64 = 3, int8 = 4, int4 = 5 };

/// At most `n` of every `m` weights are kept. 0:0 is dense.
struct Pattern {
  uint32_t n = 0;
  uint32_t m = 0;
  bool operator==(const Pattern&) const = default;
};

struct DtypeInfo {
  Dtype dtype;
  const char* name;
  unsigned bits;
  bool is_integer;
};

constexpr DtypeInfo kFloatTypes[] = {
    {Dtype::fp32, "fp32", 32, false},
    {Dtype::fp16, "fp16", 16, false},
    {Dtype::bf16, "bf16", 16, false},
    {Dtype::fp64, "fp64", 64, false},
};

/// What the flat and compact layouts can hold. Tensorbit's specification closes this list.
constexpr Dtype kRowDtypes[] = {Dtype::fp32, Dtype::fp16, Dtype::bf16,
                                Dtype::fp64, Dtype::int8, Dtype::int4};

/// How a stored code gives its level, the integer that the scales multiply.
enum class Coding : uint8_t {
  signed_byte,  ///< The code is the level. For 8 bits only.
  offset,       ///< The code less half of its range.
  table,        ///< For sparse formats of 4 bits only. The code's top bit is the level's sign.
};

struct Levels {
  Coding coding;
  /// The levels that the search for a scale tries to give a block's largest weight, the smallest in
  /// size last. Beyond the grid's ends, that weight is clipped so that the others get a finer step.
  float reaches[16];
  alignas(16) int8_t table[16] = {};
};

constexpr Levels kInt8Levels{
    Coding::signed_byte,
    {-128.5F, -127.5F, -126.5F, -125.5F, -124.5F, -123.5F, -122.5F, -121.5F, -120.5F, -119.5F,
     -118.5F, -117.5F, -116.5F, -115.5F, -114.5F, -113.5F}};

constexpr Levels kInt4Levels{Coding::offset,
                             {-9.2F, -8.9F, -8.65F, -8.45F, -8.25F, -8.1F, -7.95F, -7.8F, -7.6F,
                              -7.4F, -7.2F, -7, 7.6F, 7.3F, 7.05F, 6.8F}};

/// Kept weights are seldom small, hence the gap around zero.
constexpr Levels kSparseInt4Levels{
    Coding::table,
    {-34.5F, -33, -32, -31, -30, -29, -28, -26.5F, 31, 30, 29, 28, 27, 26, -25, 24},
    {0, 6, 9, 12, 15, 19, 23, 28, -5, -8, -11, -14, -17, -21, -25, -31}};

enum class ScaleKind : uint8_t {
  block_multiples,  ///< A float for each row, times a signed byte for each 32 columns.
};

/// How the activations are prepared for a product. Weights of one form share that work.
enum class InputForm : uint8_t {
  in_order,  ///< Signed bytes in blocks of 32, each block with a scale.
  gathered,  ///< The same, laid out for the shuffle that picks the kept columns.
};
constexpr InputForm kInputForms[] = {InputForm::in_order, InputForm::gathered};

/// An integer type with one pattern, in the tiled layout. See tiled.h.
struct TileFormat {
  Dtype dtype;
  const char* name;
  unsigned bits;
  Pattern pattern;
  const Levels& levels;
  InputForm input;
  ScaleKind scales = ScaleKind::block_multiples;
};

/// A type's dense row comes first, and then its sparse ones, the best first.
constexpr TileFormat kTileFormats[] = {
    {Dtype::int8, "int8", 8, {}, kInt8Levels, InputForm::in_order},
    {Dtype::int8, "int8", 8, {2, 4}, kInt8Levels, InputForm::gathered},
    {Dtype::int8, "int8", 8, {4, 8}, kInt8Levels, InputForm::gathered},
    {Dtype::int4, "int4", 4, {}, kInt4Levels, InputForm::in_order},
    {Dtype::int4, "int4", 4, {2, 4}, kSparseInt4Levels, InputForm::gathered},
    {Dtype::int4, "int4", 4, {4, 8}, kSparseInt4Levels, InputForm::gathered},
};

static constexpr DtypeInfo info(Dtype dtype) {
  for (const DtypeInfo& type : kFloatTypes) {
    if (type.dtype == dtype) return type;
  }
  for (const TileFormat& format : kTileFormats) {
    if (format.dtype == dtype) return {dtype, format.name, format.bits, true};
  }
  __builtin_unreachable();
}

static constexpr int level_of(const TileFormat& format, unsigned code) {
  switch (format.levels.coding) {
    case Coding::signed_byte:
      return static_cast<int8_t>(code);
    case Coding::offset:
      return static_cast<int>(code) - (1 << (format.bits - 1));
    case Coding::table:
      return format.levels.table[code];
  }
  __builtin_unreachable();
}

/// The size of the level that is farthest from zero.
static constexpr int largest_level(const TileFormat& format) {
  int largest = 0;
  for (unsigned code = 0; code < 1U << format.bits; ++code) {
    const int level = level_of(format, code);
    if (level * level > largest * largest) largest = level < 0 ? -level : level;
  }
  return largest;
}

}  // namespace lacuna
