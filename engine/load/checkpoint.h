#pragma once

#include "engine/load/source.h"
#include "engine/model/decoder.h"
#include "formats/base/reporter.h"

namespace lacuna {

struct LoadOptions {
  std::optional<std::filesystem::path> config = std::nullopt;  ///< Outranks the source's own.
  Warn warn = [](const std::string& /*message*/) {};
  std::string chat_template = {};  ///< Unless it is empty, it outranks the source's own.
};

struct ModelTensor {
  TensorSpec spec;
  Tensor tensor;
  BandMaker make = nullptr;  ///< As in a StoredTensor.

  /// As [rows][cols]. They start where a band may.
  [[nodiscard]] std::vector<float> decode_band(size_t first_row, size_t rows) const;
};

/// A whole model whose tensors fit its spec. Whatever was wrong with the source ends here.
struct Checkpoint {
  Source source;
  ModelSpec spec;
  std::vector<ModelTensor> tensors;  ///< In the order of `tensor_specs`.

  /// Null if it has no such tensor.
  [[nodiscard]] const ModelTensor* find(std::string_view name) const;
  /// Gives a tied model a head of its own, which starts as the embedding.
  void untie();
};

/// With the source's adapter, if it has one. It reads no weights.
Checkpoint load_checkpoint(Source source, const LoadOptions& options = {});

/// The spec of the source without its adapter. It throws where `load_checkpoint` would for that.
ModelSpec settle_spec(const Source& source, const LoadOptions& options);

}  // namespace lacuna
