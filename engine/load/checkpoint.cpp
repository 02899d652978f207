#include "engine/load/checkpoint.h"

#include "engine/load/repairs.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

ModelConfig read_stated_config(const Source& source, const LoadOptions& options) {
  if (!options.config && source.archive.version > 1) {
    const JsonField index(source.archive.index);
    find_family(index["architecture"].string());
    return read_config(index["config"]);
  }
  const auto path = options.config ? options.config : source.find_beside("config.json");
  if (!path) fail(ErrorKind::io, "there is no config.json beside it; pass one with --config");
  const Json json = Json::parse_file(*path);
  return about(path->string(), [&] { return read_config(JsonField(json)); });
}

}  // namespace

ModelConfig settle_config(const Source& source, const LoadOptions& options) {
  return about(source.name, [&] {
    const Inventory inventory(source.archive.tensors);
    ModelConfig config = source.archive.version == 1 ? repair_config(source, inventory, options)
                                                     : read_stated_config(source, options);
    for (const ForeignTensor& tensor : source.archive.foreign) {
      fail(ErrorKind::unsupported, "tensor ", quote(tensor.name), " has the unsupported dtype ",
           quote(tensor.dtype),
           "; expected F32, F16, BF16 or F64: use the model's unquantized checkpoint");
    }
    inventory.complete(config);
    inventory.expect_all(config);
    if (const auto contradiction = inventory.contradiction(config)) {
      fail(ErrorKind::malformed, *contradiction);
    }
    warn_of_pruned_norms(config, inventory, options.warn);
    return config;
  });
}

Checkpoint load_checkpoint(Source source, const LoadOptions& options) {
  ModelConfig config = settle_config(source, options);
  const Inventory inventory(source.archive.tensors);
  std::vector<std::pair<TensorSpec, Tensor>> tensors;
  Weights weights = bind_weights(config, [&](const TensorSpec& spec) {
    return tensors.emplace_back(spec, inventory.view(spec)).second;
  });
  return {std::move(source), std::move(config), std::move(weights), std::move(tensors)};
}

}  // namespace lacuna
