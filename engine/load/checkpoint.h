#pragma once

#include "engine/load/source.h"
#include "engine/model/weights.h"
#include "formats/base/reporter.h"

namespace lacuna {

struct LoadOptions {
  std::optional<std::filesystem::path> config = std::nullopt;  ///< Outranks the source's own.
  Warn warn = [](const std::string& /*message*/) {};
};

/// A whole model whose tensors fit its spec. Whatever was wrong with the source ends here.
struct Checkpoint {
  Source source;
  ModelSpec spec;
  Weights weights;
  std::vector<std::pair<TensorSpec, Tensor>> tensors;  ///< In the order of `tensor_specs`.
};

/// Reads no weights but the norms and biases.
Checkpoint load_checkpoint(Source source, const LoadOptions& options = {});

/// The spec that `load_checkpoint` would use; throws where it would.
ModelSpec settle_spec(const Source& source, const LoadOptions& options);

}  // namespace lacuna
