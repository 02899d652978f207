// What the metadata of a GGUF file says about text.
#pragma once

#include "engine/load/read_text_files.h"

namespace lacuna {

/// Whether there is a tokenizer, be it one that Lacuna cannot read.
bool has_gguf_tokenizer(const JsonField& metadata);

/// Sets the generation config, and adds the stop tokens and whatever else `files` still lacks.
void add_gguf_text(const JsonField& metadata, TextFiles& files);

}  // namespace lacuna
