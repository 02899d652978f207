#include "engine/compress/plan.h"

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

Dtype choose_dtype(const Recipe& recipe, const ModelSpec& spec, Role role, Dtype stored) {
  const bool is_head = role == Role::head || (role == Role::embedding && spec.ties_embeddings);
  if (is_head && recipe.head_dtype) return *recipe.head_dtype;
  const bool is_integer = recipe.dtype && info(*recipe.dtype).is_integer;
  if (!recipe.dtype || (is_integer && (role == Role::norm || role == Role::parameter))) {
    const bool is_changed = role == Role::projection && recipe.sparsity.m != 0;
    if (is_changed && stored == Dtype::fp64) return Dtype::fp32;
    if (recipe.format_version == 1 && info(stored).is_integer) return Dtype::fp32;
    return is_changed && !info(stored).is_writable ? Dtype::int8 : stored;
  }
  // Its errors reach the logits undamped.
  return is_head && is_integer ? Dtype::int8 : *recipe.dtype;
}

Encoding choose_encoding(Dtype dtype, const Occupancy& occupancy, size_t cols, int format_version) {
  const Pattern sparsest = occupancy.sparsest(cols);
  if (!info(dtype).is_integer) return float_encoding(dtype, sparsest, cols, format_version);
  for (const TileFormat& format : kTileFormats) {
    if (format.dtype != dtype || format.pattern.m == 0) continue;
    if (occupancy.obeys(format.pattern)) return {dtype, Layout::tiled, format.pattern};
  }
  const Encoding dense{dtype, Layout::tiled};
  if (sparsest.m == 0) return dense;
  const size_t kept_per_scale = std::gcd(cols, tiled::kBlockCols) / sparsest.m * sparsest.n;
  const Encoding compact{dtype, Layout::compact, sparsest, kept_per_scale};
  const auto size = [cols](Encoding encoding) {
    return section_sizes(encoding, tiled::kTileRows, cols).total();
  };
  return can_encode(compact, cols) && size(compact) < size(dense) ? compact : dense;
}

Encoding choose_encoding(Dtype dtype, Pattern pattern, size_t cols, int format_version) {
  if (pattern.m != 0 && cols % pattern.m == 0 && !info(dtype).is_integer) {
    return float_encoding(dtype, pattern, cols, format_version);
  }
  return choose_encoding(dtype, Occupancy(pattern.m == 0 ? Pattern{1, 1} : pattern), cols,
                         format_version);
}

}  // namespace lacuna
