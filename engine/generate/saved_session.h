#pragma once

// A sequence as bytes. docs/format.md has the layout.

#include "engine/model/sequence.h"

namespace lacuna {

/// Writes the state into the memory that `allocate(size)` returns.
void save_state(Sequence& sequence, const std::function<uint8_t*(size_t)>& allocate);

/// Leaves the sequence as it was if the state is damaged, or another model's.
void restore_state(Sequence& sequence, Bytes state);

}  // namespace lacuna
