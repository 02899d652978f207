// Any input may be refused with an Error. Anything else that goes wrong is a finding.
#pragma once

#include <algorithm>
#include <array>

#include "formats/archive.h"
#include "formats/base/error.h"
#include "formats/weights/codec.h"

namespace lacuna {

void fuzz(Bytes input);

/// Touches the first and the last weights, to which a wrong size would lead out of bounds.
inline void read_ends(const Archive& archive) {
  std::array<float, 64> weights{};
  for (const StoredTensor& stored : archive.tensors) {
    if (stored.make) continue;
    const Tensor& tensor = stored.tensor;
    const size_t count = std::min(weights.size(), tensor.cols);
    decode(tensor, 0, 0, count, weights.data());
    decode(tensor, tensor.rows - 1, tensor.cols - count, count, weights.data());
  }
}

}  // namespace lacuna
