#include "engine/load/checkpoint.h"

#include <algorithm>

#include "engine/load/adapter.h"
#include "engine/load/embedding_files.h"
#include "engine/load/repairs.h"
#include "formats/base/error.h"
#include "formats/weights/codec.h"

namespace lacuna {
namespace {

/// A model for embeddings is saved as the bare decoder, such as Qwen3Model, whatever it was before.
bool may_lack_head(const Source& source, const JsonField& config) {
  if (source.archive.container != Container::safetensors) {
    return JsonField(source.archive.index)["config"][kLacksHeadKey].boolean(false);
  }
  const std::vector<JsonField> classes = config["architectures"].one_or_more(16);
  return source.find_beside(kModulesFile) ||
         (!classes.empty() && classes.front().string().ends_with("Model"));
}

ModelSpec read_spec_of(const Source& source, const JsonField& config, const TensorHints& hints) {
  ModelSpec spec = read_spec(config, hints);
  spec.lacks_head = !spec.ties_embeddings && !hints.has_head && may_lack_head(source, config);
  spec.ties_embeddings |= spec.lacks_head;
  return spec;
}

ModelSpec read_stated_spec(const Source& source, TensorHints hints, const LoadOptions& options) {
  if (source.archive.container != Container::safetensors) {
    const JsonField index(source.archive.index);
    hints.family = index["architecture"].string();
    if (!options.config) {
      expect_known_family(hints.family);
      return read_spec_of(source, index["config"], hints);
    }
  }
  const auto path = options.config ? options.config : source.find_beside("config.json");
  if (!path) fail(ErrorKind::io, "there is no config.json beside it; pass one with `config_path`");
  const Json json = Json::parse_file(*path);
  return about(path->string(), [&] { return read_spec_of(source, JsonField(json), hints); });
}

}  // namespace

std::vector<float> ModelTensor::decode_band(size_t first_row, size_t rows) const {
  const auto made = make ? std::optional(make(first_row, rows)) : std::nullopt;
  std::vector<float> weights(rows * spec.cols);
  for (size_t row = 0; row < rows; ++row) {
    decode(made ? made->view() : tensor, made ? row : first_row + row, 0, spec.cols,
           &weights[row * spec.cols]);
  }
  return weights;
}

const ModelTensor* Checkpoint::find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(tensors, [name](auto& one) { return one.spec.name == name; });
  return found == tensors.end() ? nullptr : &*found;
}

void Checkpoint::untie() {
  spec.ties_embeddings = false;
  tensors.push_back(tensors.front());
  tensors.back().spec = tensor_specs(spec).back();
}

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
    inventory.expect_fit(spec);
    warn_of_pruned_norms(spec, inventory, options.warn);
    return spec;
  });
}

Checkpoint load_checkpoint(Source source, const LoadOptions& options) {
  ModelSpec spec = settle_spec(source, options);
  const Inventory inventory(source.archive);
  std::vector<ModelTensor> tensors;
  for (const TensorSpec& tensor : tensor_specs(spec)) {
    tensors.push_back({tensor, inventory.view(tensor), inventory.find(tensor.name)->make});
  }
  Checkpoint checkpoint{std::move(source), std::move(spec), std::move(tensors)};
  if (const auto adapter = checkpoint.source.adapter)
    apply_adapter(*adapter, checkpoint, options.warn);
  return checkpoint;
}

}  // namespace lacuna
