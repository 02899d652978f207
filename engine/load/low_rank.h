#pragma once

#include <memory>

#include "engine/load/checkpoint.h"

namespace lacuna {

/// scale x up . down
struct LowRankUpdate {
  Tensor up;    ///< [rows][rank]
  Tensor down;  ///< [rank][cols]
  float scale;
  bool is_transposed = false;  ///< The product is [cols][rows], as for an embedding.
  std::shared_ptr<const void> owner = nullptr;  ///< Of the two, unless they lie in a file.
};

/// Has the tensor made with the update added. Its type becomes one that is fine enough to keep the
/// update: fp32 stays, other floats become fp16, and integers become int8.
void add_update(ModelTensor& tensor, const LowRankUpdate& update);

}  // namespace lacuna
