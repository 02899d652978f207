#pragma once

#include <span>

#include "formats/weights/grid.h"

namespace lacuna {

/// The scales that round a row of finite weights with the least squared error. `importance`
/// weighs each column's error, and may be empty.
RowScales search_scales(const Grid& grid, std::span<const float> row,
                        std::span<const float> importance);

/// The same search, one weight at a time, for tests and the benchmark.
RowScales search_scales_scalar(const Grid& grid, std::span<const float> row,
                               std::span<const float> importance);

}  // namespace lacuna
