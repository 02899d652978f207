// The names under which transformers' model classes save a decoder's tensors.
#pragma once

#include "engine/load/source.h"

namespace lacuna {

constexpr const char* kAdapterConfigFile = "adapter_config.json";

/// Gives the tensors of a safetensors checkpoint the names that a causal language model has.
/// Other heads, such as a value or a score head, are left out with a warning.
void settle_tensor_names(Source& source);

/// `evidence` is the file or the tensor that shows an adapter.
[[noreturn]] void refuse_adapter(std::string_view evidence);

}  // namespace lacuna
