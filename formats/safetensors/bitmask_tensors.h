#pragma once

#include "formats/archive.h"

namespace lacuna {

/// Turns each `.compressed`, `.bitmask` and `.shape` of compressed-tensors' sparse-24-bitmask form
/// into one `.weight`. Their bytes are those of the compact 2:4 layout, so nothing is copied.
void join_bitmask_tensors(Archive& archive);

}  // namespace lacuna
