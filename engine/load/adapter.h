#pragma once

#include "engine/load/checkpoint.h"

namespace lacuna {

/// Merges the PEFT LoRA adapter of a folder into the checkpoint's tensors, which then have to be
/// made. Refuses an adapter that does not fit the model.
void apply_adapter(const std::filesystem::path& folder, Checkpoint& checkpoint, const Warn& warn);

}  // namespace lacuna
