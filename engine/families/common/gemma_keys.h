// What the Gemma families share.
#pragma once

#include "engine/families/common/llama_keys.h"

namespace lacuna {

/// Gemma 2's key, which transformers and llama.cpp both pass over in the later families.
constexpr const char* kIdleCap = "attn_logit_softcapping";

/// Scaled embeddings, GELU, q/k norms, norms on both sides of each half of a layer, and capped
/// logits. Windows and rotary embedding are left to the caller.
ModelSpec read_gemma_keys(ConfigReader& config, size_t usual_vocabulary, size_t usual_context);

}  // namespace lacuna
