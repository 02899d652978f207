// LLaMA 1 to 3, TinyLlama and SmolLM2.
#include "engine/families/llama_keys.h"

namespace lacuna {

ModelSpec read_llama(ConfigReader& config) { return read_llama_keys(config); }

}  // namespace lacuna
