#include "formats/weights/grid.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/base/error.h"
#include "formats/weights/tiled.h"

namespace lacuna {

Grid::Grid(Encoding encoding, size_t cols) {
  const bool is_tiled = encoding.layout == Layout::tiled;
  // Integers in rows have the levels of their type's dense tiles.
  const TileFormat& format =
      tiled::format_of(is_tiled ? encoding : Encoding{encoding.dtype, Layout::tiled});
  if (!has_row_scales(format)) {
    fail(ErrorKind::unsupported, "weights cannot be rounded to ", format.name,
         ", which only holds those of a GGUF file as they are; choose a `dtype`");
  }
  for (unsigned code = 0; code < 1U << format.bits; ++code) {
    levels.push_back(static_cast<float>(level_of(format, code)));
  }
  std::ranges::sort(levels);
  lowest = levels.front();
  highest = levels.back();
  if (format.levels.coding != Coding::table) levels.clear();
  reaches = std::to_array(format.levels.reaches);
  block_cols = is_tiled ? format.scales.group_cols : std::gcd(cols, tiled::kBlockCols);
}

float Grid::nearest(float x) const {
  if (levels.empty()) return std::rint(std::clamp(x, lowest, highest));
  if (x == 0) return 0;
  size_t index = 0;
  for (size_t i = 1; i < levels.size(); ++i) index += 2 * x > levels[i - 1] + levels[i] ? 1U : 0U;
  return levels[index];
}

}  // namespace lacuna
