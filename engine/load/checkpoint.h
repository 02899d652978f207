#pragma once

#include "engine/load/source.h"
#include "engine/model/weights.h"

namespace lacuna {

using Warn = std::function<void(const std::string&)>;

struct LoadOptions {
  std::optional<std::filesystem::path> config = std::nullopt;  ///< Outranks the source's own.
  Warn warn = [](const std::string& /*message*/) {};
};

/// A whole model whose tensors fit its config. Whatever was wrong with the source ends here.
struct Checkpoint {
  Source source;
  ModelConfig config;
  Weights weights;
  std::vector<std::pair<TensorSpec, Tensor>> tensors;  ///< In the order of `tensor_specs`.
};

/// Reads no weights but the norms and biases.
Checkpoint load_checkpoint(Source source, const LoadOptions& options = {});

/// The config that `load_checkpoint` would use; throws where it would.
ModelConfig settle_config(const Source& source, const LoadOptions& options);

}  // namespace lacuna
