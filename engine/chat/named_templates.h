// In place of a chat template, a GGUF file may have only llama.cpp's name for a format, and an app
// may name the format that one of Ollama's templates stands for.
#pragma once

#include <optional>
#include <string>

namespace lacuna {

/// The Jinja that `stated` is, or that it names. Nothing for an unknown name.
/// A named format begins with `bos`.
std::optional<std::string> template_source(std::string_view stated, std::string_view bos = "");

}  // namespace lacuna
