// Checks a GGUF file's metadata, and has its family make a config of it.
#pragma once

#include "engine/families/family.h"

namespace lacuna {

struct GgufConfig {
  Json json;
  size_t blocks;  ///< The layers, and after them those that only predict further tokens (MTP).
  bool has_paired_rows;                              ///< See GgufChange.
  std::map<const TensorName*, const char*> renamed;  ///< As in TensorNames.
};

/// Refuses, by its name, an architecture or a setting that is not implemented. A file in Ollama's
/// own form is amended first.
GgufConfig read_gguf_config(GgufFile& file);

}  // namespace lacuna
