// Finds the text model among the tensors that transformers' model classes save.
#pragma once

#include "engine/load/source.h"

namespace lacuna {

/// Whether the text model is one part among others, such as a vision tower.
bool is_of_model_with_towers(const Archive& archive);

/// The name that a causal language model has for a tensor. None for one of another part.
std::optional<std::string> text_model_name(std::string name, bool has_towers);

/// Gives the tensors of a safetensors checkpoint those names. Towers and other heads, such as a
/// value or a score head, are left out with a warning.
void keep_text_model(Source& source);

std::string left_out_warning(std::string_view place, const std::vector<std::string>& names);

}  // namespace lacuna
