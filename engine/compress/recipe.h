// What the user asked of a conversion.
#pragma once

#include <filesystem>
#include <optional>

#include "formats/tbm/blob_header.h"

namespace lacuna {

enum class Method {
  magnitude,   ///< Each tensor by itself: plain rounding, and pruning of the smallest weights.
  quick,       ///< Guided by the statistics of one pass over some text.
  calibrated,  ///< Each layer is fitted to mend the errors of those before it.
};

/// What `calibrated` takes by default. For `quick`, the model's width decides.
inline constexpr size_t kUsualCalibrationTokens = 32768;

struct CalibrationOptions {
  std::optional<std::filesystem::path> text = std::nullopt;  ///< Else the model writes its own.
  std::optional<size_t> tokens = std::nullopt;               ///< Else as the method likes.
  uint64_t seed = 0;
  double sparse_fraction = 1;                          ///< Of the projections' weights.
  std::optional<size_t> tuning_epochs = std::nullopt;  ///< Else as the amount of text allows.
};

struct Recipe {
  std::optional<Dtype> dtype = std::nullopt;       ///< Else each tensor keeps its own.
  std::optional<Dtype> head_dtype = std::nullopt;  ///< Outranks the others for the output head.
  std::optional<uint64_t> size = std::nullopt;     ///< The most bytes, in place of `dtype`.
  Pattern sparsity = {};                           ///< For projections.
  Method method = Method::magnitude;
  /// Nobody asked for `quick`, so `magnitude` may stand in where the model cannot be run.
  bool is_default_method = false;
  CalibrationOptions calibration = {};
  int format_version = kNewestFormatVersion;  ///< The newest that the file may have.

  /// Whether the model has to be run.
  [[nodiscard]] bool measures() const { return method != Method::magnitude || size; }
};

/// As `convert` and a hub name make a model of this type, unless they are told otherwise.
inline Recipe default_recipe(Dtype dtype) {
  const Method method = info(dtype).is_integer ? Method::quick : Method::magnitude;
  return {.dtype = dtype, .method = method, .is_default_method = true};
}

}  // namespace lacuna
