// The files in which a compression keeps its finished steps. A reader throws for a damaged one.
#pragma once

#include "engine/compress/evaluation.h"
#include "engine/compress/plan.h"

namespace lacuna {

void save_chunks(const std::filesystem::path& path, const Chunks& chunks);
Chunks read_chunks(const std::filesystem::path& path, const ModelSpec& spec, size_t length,
                   size_t count);

void save_sensitivities(const std::filesystem::path& path, const Sensitivities& sensitivities);
Sensitivities read_sensitivities(const std::filesystem::path& path, const ModelSpec& spec,
                                 bool only_projections);

void save_tensor(const std::filesystem::path& path, const PackedTensor& tensor);
Source read_tensors(const std::filesystem::path& path);
/// Throws unless there is one at `index`, of this shape.
const Tensor& saved_tensor(const Source& saved, size_t index, size_t rows, size_t cols);

}  // namespace lacuna
