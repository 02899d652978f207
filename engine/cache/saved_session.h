// An instance's first sequence as bytes. docs/format.md has the layout.
#pragma once

#include "engine/schedule/instance.h"

namespace lacuna {

/// Writes the state into the memory that `allocate(size)` returns.
void save_state(Instance& instance, const std::function<uint8_t*(size_t)>& allocate);

/// Leaves the sequence as it was if the state is damaged, or another model's.
void restore_state(Instance& instance, Bytes state);

}  // namespace lacuna
