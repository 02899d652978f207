// What the families of Gemma 4 share.
#pragma once

#include "engine/families/config_reader.h"

namespace lacuna {

struct Gemma4Defaults {
  size_t context;
  size_t window;
};

/// Gemma without experts. Its global layers have larger heads, and its late layers may read the
/// caches of earlier ones.
ModelSpec read_gemma4_keys(ConfigReader& config, const Gemma4Defaults& defaults);

}  // namespace lacuna
