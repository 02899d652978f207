// In place of a chat template, a GGUF file may have only llama.cpp's name for a format.
#pragma once

#include <optional>
#include <string>

namespace lacuna {

/// The Jinja that `stated` is, or that it names. Nothing for an unknown name.
/// A named format begins with `bos`.
std::optional<std::string> template_source(std::string_view stated, std::string_view bos = "");

}  // namespace lacuna
