#pragma once

#include <filesystem>

#include "engine/model/spec.h"
#include "formats/weights/tensor.h"

namespace lacuna {

struct RandomModel {
  ModelSpec spec;
  Dtype dtype = Dtype::fp32;  ///< Of the matrices.
  Pattern pattern = {};       ///< Of the projections.
  uint64_t seed = 0;
};

/// Random weights, a tokenizer of single printable characters, and no stop token.
void write_random_model(const RandomModel& model, const std::filesystem::path& path);

}  // namespace lacuna
