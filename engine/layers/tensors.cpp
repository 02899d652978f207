#include "engine/layers/tensors.h"

#include <charconv>

#include "formats/base/error.h"

namespace lacuna {
namespace {

std::string_view layers_prefix(const TensorNames& names) {
  return names.are_of_gguf ? "blk." : "model.layers.";
}

}  // namespace

const char* TensorNames::of(const TensorName& name) const {
  if (const auto found = renamed.find(&name); found != renamed.end()) return found->second;
  return are_of_gguf ? name.in_gguf : name.usual;
}

std::string layer_tensor_name(size_t layer, std::string_view rest, const TensorNames& names) {
  return concat(layers_prefix(names), layer, '.', rest);
}

std::optional<size_t> layer_of(std::string_view name, const TensorNames& names) {
  if (!name.starts_with(layers_prefix(names))) return std::nullopt;
  name.remove_prefix(layers_prefix(names).size());
  size_t layer = 0;
  if (std::from_chars(name.data(), name.data() + name.size(), layer).ec != std::errc())
    return std::nullopt;
  return layer;
}

}  // namespace lacuna
