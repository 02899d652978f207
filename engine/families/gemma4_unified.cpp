// Gemma 4 12B, which has no embeddings for its layers.
#include "engine/families/gemma4_keys.h"

namespace lacuna {

ModelSpec read_gemma4_unified(ConfigReader& config) {
  return read_gemma4_keys(config, {.context = 262144, .window = 1024});
}

}  // namespace lacuna
