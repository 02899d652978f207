// The basis of rotated weights. formats/weights/rotated.h has its definition.
#pragma once

#include "engine/compress/quick/band.h"

namespace lacuna {

/// The mean square of each column. Throws for a weight that is not finite.
Vector column_energy(const Tensor& weights, ThreadPool& pool);

/// A factor for each column, for the tensors that share one input. Their sizes *equalize*: an
/// outlier channel of the input is turned down and its weights up, so that they are rounded more
/// finely. Their signs are random. The input's energies are positive.
Vector choose_factors(const Vector& input_energy, std::span<const Vector> column_energies,
                      bool has_feedback);

/// Takes weights into the rotated basis.
void rotate_weights(Band& band, const Vector& factors);

/// The same for the sums of products of the input's channels from `first_col` on. They must be
/// whole transforms.
void rotate_moments(Matrix& moments, const Vector& factors, size_t first_col);

}  // namespace lacuna
