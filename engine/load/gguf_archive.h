#pragma once

#include "formats/gguf/reader.h"

namespace lacuna {

/// The model as transformers would have it: its config, and its tensors under their own names, with
/// all that llama.cpp's converter did to them undone. Nothing is repacked until a tensor is made.
Archive archive_of_gguf(GgufFile file);

Archive read_gguf_archive(const std::filesystem::path& path);

}  // namespace lacuna
