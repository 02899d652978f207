// Numbers that tell models apart. Saved sessions hold them, so for a model that a release could
// run, what goes into them must never change.
#pragma once

#include "engine/load/checkpoint.h"

namespace lacuna {

/// Of every weight, and of every setting that shapes a KV cache. A lossless conversion keeps it.
uint64_t whole_fingerprint(const Checkpoint& checkpoint);

/// Of one row of each tensor, and a few settings. Saved sessions of version 1 have this one.
uint64_t sampled_fingerprint(const Checkpoint& checkpoint);

}  // namespace lacuna
