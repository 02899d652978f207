#pragma once

#include "engine/compress/calibration/objective.h"

namespace lacuna {

/// The weights of this pattern whose outputs are nearest to those of `ideal`, by ADMM.
Matrix prune(const Matrix& ideal, Pattern pattern, const InputStatistics& inputs, Backend& backend);

/// A sixth of the work, for comparing tensors.
Matrix prune_roughly(const Matrix& ideal, Pattern pattern, const InputStatistics& inputs,
                     Backend& backend);

/// The same for the zeros that `sparse` already has.
Matrix refit(const Matrix& ideal, const Matrix& sparse, const InputStatistics& inputs,
             Backend& backend);

/// An order of the columns that gives each group of `m` both strong and weak ones.
std::vector<Index> balanced_order(const Matrix& weights, uint32_t m, const InputStatistics& inputs);

}  // namespace lacuna
