// Rows that are rounded or pruned together.
#pragma once

#include <vector>

#include "engine/compress/matrix.h"

namespace lacuna {

constexpr size_t kBandRows = kOuterSize;

/// One column's weights: a lane for each row.
using Lanes = Eigen::Array<float, kBandRows, 1>;
using Band = std::vector<Lanes>;

/// Fills `band` from `first_row` on. Rows and columns that the tensor lacks are zeros.
void read_band(const Tensor& tensor, size_t first_row, Band& band);

}  // namespace lacuna
