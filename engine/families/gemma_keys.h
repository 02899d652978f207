// What the Gemma families share.
#pragma once

#include "engine/families/llama_keys.h"

namespace lacuna {

/// Scaled embeddings, GELU, q/k norms, norms on both sides of each half of a layer, and capped
/// logits. Windows and rotary embedding are left to the caller.
ModelSpec read_gemma_keys(ConfigReader& config, size_t usual_vocabulary, size_t usual_context);

}  // namespace lacuna
