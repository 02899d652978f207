// The values that an integer encoding can give a weight: row scale x block sub-scale x level.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "formats/weights/tensor.h"

namespace lacuna {

struct Grid {
  /// For an integer encoding. Throws unless its type is writable.
  Grid(Encoding encoding, size_t cols);

  /// The level nearest to `x`.
  [[nodiscard]] float nearest(float x) const;

  float lowest;
  float highest;
  std::vector<float> levels;  ///< In ascending order. Empty if they are all the integers between.
  std::array<float, std::extent_v<decltype(Levels::reaches)>> reaches{};
  size_t block_cols;
};

struct RowScales {
  float scale = 0;
  std::vector<int8_t> sub_scales;

  [[nodiscard]] float step(size_t block) const {
    return scale * static_cast<float>(sub_scales[block]);
  }
  /// 0 for a block of zeros.
  [[nodiscard]] float inverse_step(size_t block) const {
    return sub_scales[block] == 0 ? 0 : 1 / step(block);
  }
};

}  // namespace lacuna
