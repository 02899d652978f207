// The files in which a calibration keeps its finished steps. A reader throws for a damaged one.
#pragma once

#include "engine/compress/calibration/sensitivity.h"
#include "engine/evaluate/evaluation.h"
#include "engine/load/source.h"

namespace lacuna {

void save_chunks(const std::filesystem::path& path, const Chunks& chunks);
Chunks read_chunks(const std::filesystem::path& path, const ModelSpec& spec, size_t length);

void save_pruned_parts(const std::filesystem::path& path, const std::vector<PrunedParts>& layers);
std::vector<PrunedParts> read_pruned_parts(const std::filesystem::path& path,
                                           const ModelSpec& spec);

Source read_layer(const std::filesystem::path& path);

}  // namespace lacuna
