#include "engine/compress/encodings.h"

#include <numeric>

#include "formats/weights/encoding.h"
#include "formats/weights/tiled.h"

namespace lacuna {
namespace {

Encoding float_encoding(Dtype dtype, Pattern pattern, size_t cols, int format_version) {
  const Encoding compact{dtype, Layout::compact, pattern};
  return format_version > 1 && can_encode(compact, cols) ? compact
                                                         : Encoding{dtype, Layout::flat, pattern};
}

}  // namespace

Dtype choose_dtype(const Recipe& recipe, const ModelSpec& spec, Role role, Encoding stored) {
  if (is_head(spec, role) && recipe.head_dtype) return *recipe.head_dtype;
  const bool is_integer = recipe.dtype && info(*recipe.dtype).is_integer;
  if (!recipe.dtype || (is_integer && is_small(role))) {
    const bool is_changed = role == Role::projection && recipe.sparsity.m != 0;
    const WeightType& type = info(stored.dtype);
    if (is_changed && stored.dtype == Dtype::fp64) return Dtype::fp32;
    // It holds the weights of any integer type.
    if (type.is_integer && lowest_version(stored) > recipe.format_version) return Dtype::fp32;
    return is_changed && !type.is_writable ? Dtype::int8 : stored.dtype;
  }
  // Its errors reach the logits undamped.
  return is_head(spec, role) && is_integer ? Dtype::int8 : *recipe.dtype;
}

Encoding choose_encoding(Dtype dtype, const Occupancy& occupancy, size_t cols, int format_version) {
  const Pattern sparsest = occupancy.sparsest(cols);
  if (!info(dtype).is_integer) return float_encoding(dtype, sparsest, cols, format_version);
  const auto size = [cols](Encoding encoding) {
    return section_sizes(encoding, tiled::kTileRows, cols).total();
  };
  const Encoding dense{dtype, Layout::tiled};
  for (const TileFormat& format : kTileFormats) {
    if (format.pattern.m == 0 || !occupancy.obeys(format.pattern)) continue;
    const Encoding sparse{format.dtype, Layout::tiled, format.pattern};
    if (format.dtype == dtype) return sparse;
    // A type without sparse forms takes those of a wider one, if that is no larger.
    const bool has_own = tiled::find_format({dtype, Layout::tiled, format.pattern}) != nullptr;
    if (!has_own && format.bits > info(dtype).bits && size(sparse) <= size(dense)) return sparse;
  }
  if (sparsest.m == 0) return dense;
  const size_t kept_per_scale = std::gcd(cols, tiled::kBlockCols) / sparsest.m * sparsest.n;
  const Encoding compact{dtype, Layout::compact, sparsest, kept_per_scale};
  return can_encode(compact, cols) && size(compact) < size(dense) ? compact : dense;
}

Encoding choose_encoding(Dtype dtype, Pattern pattern, size_t cols, int format_version) {
  if (pattern.m != 0 && cols % pattern.m == 0 && !info(dtype).is_integer) {
    return float_encoding(dtype, pattern, cols, format_version);
  }
  const Encoding usual = choose_encoding(dtype, Occupancy(pattern.m == 0 ? Pattern{1, 1} : pattern),
                                         cols, format_version);
  // These are faster. They round more coarsely, which would show if nothing else were lost.
  const Encoding long_groups{usual.dtype, Layout::tiled, usual.pattern, kLongGroups.group_cols};
  return usual.layout == Layout::tiled && can_encode(long_groups, cols) ? long_groups : usual;
}

}  // namespace lacuna
