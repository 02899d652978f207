// What tells models apart. Saved sessions hold a checksum of it, so for a model that a release
// could run, it must never change.
#pragma once

#include "engine/load/checkpoint.h"
#include "engine/runtime/thread_pool.h"

namespace lacuna {

/// Of every weight. A lossless conversion keeps them.
std::string weight_checksums(const Checkpoint& checkpoint);

/// Of the mathematics, and of the weights as they are stored, since that decides how they round. No
/// file keeps this from one release to the next.
std::string exact_fingerprint(const Checkpoint& checkpoint, ThreadPool& pool);

/// Every field of the mathematics that is not at its default.
std::string facts_of(const ModelSpec& spec);

/// What a saved session of version 2 has in their place.
std::string version_2_facts(const ModelSpec& spec);

/// Of one row of each tensor, and a few settings.
uint64_t version_1_fingerprint(const Checkpoint& checkpoint);

}  // namespace lacuna
