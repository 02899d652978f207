// What the LFM families share.
#pragma once

#include "engine/families/common/gguf_keys.h"
#include "engine/families/common/llama_keys.h"

namespace lacuna {

constexpr std::string_view kConvolution = "conv";
constexpr const char* kConvolutionTaps = "shortconv.l_cache";

/// Makes short convolutions of the layers of that type, and gives the others q/k norms.
void read_lfm_layers(ConfigReader& config, std::span<const std::string_view> types,
                     size_t usual_taps, ModelSpec& spec);

void translate_convolutions(GgufKeys& gguf);

}  // namespace lacuna
