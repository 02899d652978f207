#include "formats/weights/grid.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/weights/tiled.h"

namespace lacuna {

Grid::Grid(Encoding encoding, size_t cols)
    : lowest(encoding.dtype == Dtype::int8 ? -128 : -8),
      highest(-lowest - 1),
      block_cols(encoding.layout == Layout::tiled ? tiled::kBlockCols
                                                  : std::gcd(cols, tiled::kBlockCols)) {
  if (encoding.layout == Layout::tiled && encoding.dtype == Dtype::int4 &&
      encoding.pattern.m != 0) {
    levels.assign(std::begin(tiled::kSparseInt4Levels), std::end(tiled::kSparseInt4Levels));
    std::ranges::sort(levels);
    lowest = levels.front();
    highest = levels.back();
  }
}

float Grid::nearest(float x) const {
  if (levels.empty()) return std::rint(std::clamp(x, lowest, highest));
  if (x == 0) return 0;
  size_t index = 0;
  for (size_t i = 1; i < levels.size(); ++i) index += 2 * x > levels[i - 1] + levels[i] ? 1U : 0U;
  return levels[index];
}

}  // namespace lacuna
