#pragma once

#include "engine/load/checkpoint.h"

namespace lacuna {

/// Merges a LoRA adapter, PEFT's folder or a GGUF file, into the checkpoint's tensors, which then
/// have to be made. Refuses an adapter that does not fit the model.
void apply_adapter(const std::filesystem::path& path, Checkpoint& checkpoint, const Warn& warn);

}  // namespace lacuna
