// Gemma 4, in which each layer may have an embedding of its own.
#include <algorithm>

#include "engine/families/gemma4_keys.h"

namespace lacuna {

ModelSpec read_gemma4(ConfigReader& config) {
  ModelSpec spec = read_gemma4_keys(config, {.context = 131072, .window = 512});
  const size_t width = config.count("hidden_size_per_layer_input", 0, kMaxHeadDim, 256);
  if (width != 0) {
    spec.layer_embedding_rows =
        config.count("vocab_size_per_layer_input", spec.vocabulary, kMaxVocabulary,
                     std::max<size_t>(spec.vocabulary, 262144));
  }
  for (LayerSpec& layer : spec.layers) layer.per_layer_width = width;
  return spec;
}

}  // namespace lacuna
