// What the user asked of a conversion, and what that means for each tensor.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "engine/model/weights.h"
#include "formats/tbm/blob_header.h"
#include "formats/weights/pattern.h"

namespace lacuna {

struct CalibrationOptions {
  std::optional<std::filesystem::path> text = std::nullopt;  ///< Else the model writes its own.
  size_t tokens = 32768;
  uint64_t seed = 0;
  double sparse_fraction = 1;                          ///< Of the projections' weights.
  std::optional<size_t> tuning_epochs = std::nullopt;  ///< Else as the amount of text allows.
};

struct Recipe {
  std::optional<Dtype> dtype = std::nullopt;       ///< Else each tensor keeps its own.
  std::optional<Dtype> head_dtype = std::nullopt;  ///< Outranks `dtype` for the output head.
  Pattern sparsity = {};                           ///< For projections.
  std::optional<CalibrationOptions> calibration = std::nullopt;
  int format_version = kNewestFormatVersion;
};

Dtype choose_dtype(const Recipe& recipe, const ModelSpec& spec, Role role, Dtype stored);

/// The smallest fast encoding for rows that have this occupancy.
Encoding choose_encoding(Dtype dtype, const Occupancy& occupancy, size_t cols, int format_version);

/// The same for rows that are to be pruned to `pattern`, or left dense.
Encoding choose_encoding(Dtype dtype, Pattern pattern, size_t cols, int format_version);

}  // namespace lacuna
