// From a GGUF file's metadata to the config.json that its model had.
#pragma once

#include "formats/gguf/reader.h"

namespace lacuna {

/// The tensors whose numbers go into the config.
constexpr std::string_view kRopeFactors = "rope_freqs.weight";
constexpr std::string_view kShortRopeFactors = "rope_factors_short.weight";
constexpr std::string_view kLongRopeFactors = "rope_factors_long.weight";

struct GgufConfig {
  Json json;
  size_t blocks;  ///< The layers, and after them those that only predict further tokens (MTP).
  /// llama.cpp's converter has put each pair of rows that turn together side by side, in the query
  /// and key projections.
  bool has_paired_rows;
};

/// Refuses, by its name, an architecture or a setting that is not implemented.
GgufConfig read_gguf_config(const GgufFile& file);

}  // namespace lacuna
