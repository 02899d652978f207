#include "engine/load/checkpoint.h"

#include "engine/load/repairs.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

ModelSpec read_stated_spec(const Source& source, TensorHints hints, const LoadOptions& options) {
  if (source.archive.container == Container::tbm_2) {
    const JsonField index(source.archive.index);
    hints.family = index["architecture"].string();
    if (!options.config) {
      expect_known_family(hints.family);
      return read_spec(index["config"], hints);
    }
  }
  const auto path = options.config ? options.config : source.find_beside("config.json");
  if (!path) fail(ErrorKind::io, "there is no config.json beside it; pass one with `config_path`");
  const Json json = Json::parse_file(*path);
  return about(path->string(), [&] { return read_spec(JsonField(json), hints); });
}

}  // namespace

ModelSpec settle_spec(const Source& source, const LoadOptions& options) {
  for (const std::string& warning : source.warnings) options.warn(warning);
  return about(source.name, [&] {
    const Inventory inventory(source.archive);
    ModelSpec spec = source.archive.container == Container::tbm_1
                         ? repair_spec(source, inventory, options)
                         : read_stated_spec(source, inventory.hints(), options);
    for (const ForeignTensor& tensor : source.archive.foreign) {
      fail(ErrorKind::unsupported, "tensor ", quote(tensor.name), " has the unsupported dtype ",
           quote(tensor.dtype),
           "; expected F32, F16, BF16 or F64: use the model's unquantized checkpoint");
    }
    inventory.expect_all(spec);
    if (const auto contradiction = inventory.contradiction(spec)) {
      fail(ErrorKind::malformed, *contradiction);
    }
    warn_of_pruned_norms(spec, inventory, options.warn);
    return spec;
  });
}

Checkpoint load_checkpoint(Source source, const LoadOptions& options) {
  ModelSpec spec = settle_spec(source, options);
  const Inventory inventory(source.archive);
  std::vector<std::pair<TensorSpec, Tensor>> tensors;
  Weights weights = bind_weights(spec, [&](const TensorSpec& tensor) {
    return tensors.emplace_back(tensor, inventory.view(tensor)).second;
  });
  return {std::move(source), std::move(spec), std::move(weights), std::move(tensors)};
}

}  // namespace lacuna
