// Every type that a weight can have, as a row of kWeightTypes. The codec, the rounding grid, the
// kernels' dispatch, the program's choices, the tests and the benchmarks all derive from it.
//
// Plain data and static functions, because every kernel tier includes this.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace lacuna {

/// The values are the codes in a blob's header.
enum class Dtype : uint8_t {
  fp32 = 0,
  fp16 = 1,
  bf16 = 2,
  fp64 = 3,
  int8 = 4,
  int4 = 5,
  q4_0 = 6,
  q4_1 = 7,
  q5_0 = 8,
  q5_1 = 9,
  q8_0 = 10,
  q2_k = 11,
  q3_k = 12,
  q4_k = 13,
  q5_k = 14,
  q6_k = 15,
  iq4_nl = 16,
  iq4_xs = 17,
  int3 = 18,
  int5 = 19,
  int6 = 20,
};

/// At most `n` of every `m` weights are kept. 0:0 is dense.
struct Pattern {
  uint32_t n = 0;
  uint32_t m = 0;
  bool operator==(const Pattern&) const = default;
};

/// How a stored code gives its level, the integer that the scales multiply.
enum class Coding : uint8_t {
  none,         ///< There are no levels.
  signed_byte,  ///< The code is the level. For 8 bits only.
  offset,       ///< The code less half of its range.
  from_zero,    ///< The code is the level, unsigned. For formats that have minimums.
  table,        ///< For 4 bits only. In a sparse format, the code's top bit is the level's sign.
};

struct Levels {
  Coding coding = Coding::none;
  /// The levels that the search for a scale tries to give a block's largest weight, the smallest in
  /// size last. Beyond the grid's ends, that weight is clipped so that the others get a finer step.
  float reaches[16] = {};
  alignas(16) int8_t table[16] = {};
};

inline constexpr Levels kInt8Levels{
    Coding::signed_byte,
    {-128.5F, -127.5F, -126.5F, -125.5F, -124.5F, -123.5F, -122.5F, -121.5F, -120.5F, -119.5F,
     -118.5F, -117.5F, -116.5F, -115.5F, -114.5F, -113.5F}};

inline constexpr Levels kInt6Levels{Coding::offset,
                                    {-33, -32.6F, -32.3F, -32, -31.7F, -31.4F, -31.1F, -30.8F,
                                     -30.4F, -30, -29.5F, 31.5F, 31.1F, 30.6F, 30, 29.4F}};

inline constexpr Levels kInt5Levels{Coding::offset,
                                    {-17.2F, -16.8F, -16.5F, -16.25F, -16, -15.8F, -15.6F, -15.35F,
                                     -15.1F, -14.8F, -14.5F, 15.6F, 15.25F, 14.9F, 14.55F, 14.2F}};

inline constexpr Levels kInt4Levels{Coding::offset,
                                    {-9.2F, -8.9F, -8.65F, -8.45F, -8.25F, -8.1F, -7.95F, -7.8F,
                                     -7.6F, -7.4F, -7.2F, -7, 7.6F, 7.3F, 7.05F, 6.8F}};

inline constexpr Levels kInt3Levels{Coding::offset,
                                    {-5.3F, -5, -4.75F, -4.55F, -4.35F, -4.2F, -4.05F, -3.9F,
                                     -3.75F, -3.6F, -3.4F, 4, 3.7F, 3.45F, 3.25F, 3}};

/// Kept weights are seldom small, hence the gap around zero.
inline constexpr Levels kSparseInt4Levels{
    Coding::table,
    {-34.5F, -33, -32, -31, -30, -29, -28, -26.5F, 31, 30, 29, 28, 27, 26, -25, 24},
    {0, 6, 9, 12, 15, 19, 23, 28, -5, -8, -11, -14, -17, -21, -25, -31}};

inline constexpr Levels kCenteredLevels{Coding::offset};
inline constexpr Levels kUnsignedLevels{Coding::from_zero};
inline constexpr Levels kIq4Levels{
    Coding::table, {}, {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}};

/// A weight is scale x sub-scale x level + minimum. A *span* of a row shares a scale, and a *group*
/// shares a sub-scale. A minimum is a second scale times a second sub-scale.
struct Scales {
  size_t span_cols;         ///< Its scales are fp16. 0 is the whole row, with a scale in fp32.
  size_t group_cols;        ///< 16, 32, or that of kLongGroups.
  unsigned sub_scale_bits;  ///< 8 are signed, 4 are unsigned, and with none the sub-scales are 1.
  bool has_minimums = false;
};

constexpr Scales kRowScales{0, 32, 8};
/// A *long* group is several blocks, so that their products can be summed in integers. Each block
/// has a copy of its sub-scale. Beside the error of pruning, that of 8 bits stays small.
constexpr Scales kLongGroups{0, 128, 8};

/// How the activations are prepared for a product. Weights that agree on it share that work.
enum class InputForm : uint8_t {
  in_order,        ///< Signed bytes in blocks of 32, each block with a scale.
  narrow,          ///< The same, with the sums that minimums and Winograd's inner product need.
  halved,          ///< The same, with sums for groups of 16.
  gathered,        ///< The same, laid out for the shuffle that picks the kept columns.
  gathered_long,   ///< The same, with one scale for the blocks of a long group.
  rotated,         ///< In the basis of rotated weights, with one scale. See rotated.h.
  rotated_narrow,  ///< The same, for Winograd's inner product.
};
constexpr InputForm kInputForms[] = {
    InputForm::in_order,      InputForm::narrow,  InputForm::halved,        InputForm::gathered,
    InputForm::gathered_long, InputForm::rotated, InputForm::rotated_narrow};

/// Levels of up to so many bits are *narrow*: one and an activation's can share a byte.
constexpr unsigned kNarrowBits = 5;

static constexpr bool is_narrow(InputForm form) {
  return form == InputForm::narrow || form == InputForm::rotated_narrow;
}
static constexpr bool is_gathered(InputForm form) {
  return form == InputForm::gathered || form == InputForm::gathered_long;
}
static constexpr bool is_rotated(InputForm form) {
  return form == InputForm::rotated || form == InputForm::rotated_narrow;
}

/// How an integer type is stored in the rotated layout. See rotated.h.
struct Rotation {
  /// What the largest sub-scale makes of the last level, in standard deviations of the row.
  float reach = 0;
  /// The mean squared error of normal numbers that are rounded to it, for a variance of 1.
  float error = 0;
  /// A block has a nibble that picks one. The levels are lopsided, so the sign matters.
  alignas(16) int8_t sub_scales[16] = {};
};

inline constexpr Rotation kInt8Rotation{3.9F, 0.00006F, {1}};
inline constexpr Rotation kInt6Rotation{3.8F, 0.00066F, {0, 1, 2, 3, 4, -3, -2, -1}};
inline constexpr Rotation kInt5Rotation{
    3.9F, 0.0021F, {0, 1, 2, 3, 4, 5, 6, 7, 8, -7, -6, -5, -4, -3, -2, -1}};
inline constexpr Rotation kInt4Rotation{
    3.5F, 0.0070F, {7, 8, 9, 10, 11, 12, 13, 15, -7, -8, -9, -10, -11, -12, -13, -15}};
inline constexpr Rotation kInt3Rotation{
    3.4F, 0.027F, {13, 15, 17, 19, 21, 24, 27, 31, -13, -15, -17, -19, -21, -24, -27, -31}};

/// The layouts that hold a type. It lacks those that are left empty.
struct Layouts {
  bool rows = false;  ///< Flat and compact. Tensorbit's specification closes the list of these.
  Levels tiled = {};
  Levels sparse = {};  ///< Tiled, with each of kTiledPatterns.
  Rotation rotated = {};
  Scales scales = kRowScales;  ///< Of the dense tiles.
};

struct WeightType {
  Dtype dtype;
  const char* name;
  unsigned bits;
  Layouts layouts;
  bool is_integer = layouts.tiled.coding != Coding::none;
  /// Whether any weights can be converted to it. GGUF's types are only read, and so is fp64.
  bool is_writable = layouts.scales.span_cols == 0 && bits <= 32;
};

/// Tiles that hold the weights of the GGUF type of the same name.
static constexpr Layouts as_in_gguf(const Levels& levels, Scales scales) {
  return {.tiled = levels, .scales = scales};
}

/// The rotated types go from the widest to the narrowest.
// clang-format off
inline constexpr WeightType kWeightTypes[] = {
    {Dtype::fp32, "fp32", 32, {.rows = true}},
    {Dtype::fp16, "fp16", 16, {.rows = true}},
    {Dtype::bf16, "bf16", 16, {.rows = true}},
    {Dtype::fp64, "fp64", 64, {.rows = true}},
    {Dtype::int8, "int8", 8,
     {.rows = true, .tiled = kInt8Levels, .sparse = kInt8Levels, .rotated = kInt8Rotation}},
    {Dtype::int6, "int6", 6, {.tiled = kInt6Levels, .rotated = kInt6Rotation}},
    {Dtype::int5, "int5", 5, {.tiled = kInt5Levels, .rotated = kInt5Rotation}},
    {Dtype::int4, "int4", 4,
     {.rows = true, .tiled = kInt4Levels, .sparse = kSparseInt4Levels, .rotated = kInt4Rotation}},
    {Dtype::int3, "int3", 3, {.tiled = kInt3Levels, .rotated = kInt3Rotation}},
    {Dtype::q4_0, "q4_0", 4, as_in_gguf(kCenteredLevels, {32, 32, 0})},
    {Dtype::q4_1, "q4_1", 4, as_in_gguf(kUnsignedLevels, {32, 32, 0, true})},
    {Dtype::q5_0, "q5_0", 5, as_in_gguf(kCenteredLevels, {32, 32, 0})},
    {Dtype::q5_1, "q5_1", 5, as_in_gguf(kUnsignedLevels, {32, 32, 0, true})},
    {Dtype::q8_0, "q8_0", 8, as_in_gguf(kInt8Levels, {32, 32, 0})},
    {Dtype::q2_k, "q2_k", 2, as_in_gguf(kUnsignedLevels, {256, 16, 4, true})},
    {Dtype::q3_k, "q3_k", 3, as_in_gguf(kCenteredLevels, {256, 16, 8})},
    {Dtype::q4_k, "q4_k", 4, as_in_gguf(kUnsignedLevels, {256, 32, 8, true})},
    {Dtype::q5_k, "q5_k", 5, as_in_gguf(kUnsignedLevels, {256, 32, 8, true})},
    {Dtype::q6_k, "q6_k", 6, as_in_gguf(kCenteredLevels, {256, 16, 8})},
    {Dtype::iq4_nl, "iq4_nl", 4, as_in_gguf(kIq4Levels, {32, 32, 0})},
    {Dtype::iq4_xs, "iq4_xs", 4, as_in_gguf(kIq4Levels, {256, 32, 8})},
};
// clang-format on

static constexpr const WeightType& info(Dtype dtype) {
  for (const WeightType& type : kWeightTypes) {
    if (type.dtype == dtype) return type;
  }
  __builtin_unreachable();
}

/// An array of all that `list(type, add)` adds for the types, one after the other.
template <class Item, auto kList>
consteval auto from_weight_types() {
  constexpr size_t kCount = [] {
    size_t count = 0;
    for (const WeightType& type : kWeightTypes) kList(type, [&](const Item&) { ++count; });
    return count;
  }();
  std::array<Item, kCount> items{};
  size_t next = 0;
  for (const WeightType& type : kWeightTypes) {
    kList(type, [&](const Item& item) { items[next++] = item; });
  }
  return items;
}

/// An integer type with one pattern, in the tiled layout. See tiled.h.
struct TileFormat {
  Dtype dtype;
  const char* name;
  unsigned bits;
  Pattern pattern;
  Levels levels;
  InputForm input;
  Scales scales;
};

static constexpr InputForm dense_input(const WeightType& type) {
  if (type.layouts.scales.group_cols == 16) return InputForm::halved;
  const bool has_table = type.layouts.tiled.coding == Coding::table;
  return type.bits <= kNarrowBits && !has_table ? InputForm::narrow : InputForm::in_order;
}

/// The best first.
constexpr Pattern kTiledPatterns[] = {{2, 4}, {4, 8}};

/// A type's dense format comes first, and then its sparse ones.
inline constexpr auto kTileFormats = from_weight_types<TileFormat, [](const WeightType& type,
                                                                      auto add) {
  const Layouts& has = type.layouts;
  if (!type.is_integer) return;
  add({type.dtype, type.name, type.bits, {}, has.tiled, dense_input(type), has.scales});
  if (has.sparse.coding == Coding::none) return;
  for (const Pattern pattern : kTiledPatterns) {
    add({type.dtype, type.name, type.bits, pattern, has.sparse, InputForm::gathered, kRowScales});
    if (type.bits != 8) continue;
    add({type.dtype, type.name, type.bits, pattern, has.sparse, InputForm::gathered_long,
         kLongGroups});
  }
}>();

/// Only these formats have a rounding grid. The others take their weights from a GGUF file.
static constexpr bool has_row_scales(const TileFormat& format) {
  return format.scales.span_cols == 0;
}

static constexpr bool has_long_groups(const TileFormat& format) {
  return format.scales.group_cols == kLongGroups.group_cols;
}

static constexpr int level_of(const TileFormat& format, unsigned code) {
  switch (format.levels.coding) {
    case Coding::none:
      break;
    case Coding::signed_byte:
      return static_cast<int8_t>(code);
    case Coding::offset:
      return static_cast<int>(code) - (1 << (format.bits - 1));
    case Coding::from_zero:
      return static_cast<int>(code);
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
