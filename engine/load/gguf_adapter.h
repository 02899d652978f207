// LoRA adapters in GGUF, as llama.cpp's converter and Ollama's write them.
#pragma once

#include "engine/load/checkpoint.h"

namespace lacuna {

/// As `apply_adapter`, for such a file.
void apply_gguf_adapter(const std::filesystem::path& path, Checkpoint& checkpoint);

}  // namespace lacuna
