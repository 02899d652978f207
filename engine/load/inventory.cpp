#include "engine/load/inventory.h"

#include <set>

#include "formats/base/error.h"

namespace lacuna {
namespace {

std::string shape_text(size_t rows, size_t cols) {
  return rows == 1 ? concat(cols, " weights") : concat(rows, "x", cols);
}

bool has_shape(const Tensor& tensor, const TensorSpec& spec, Container container) {
  // One row is also what the readers make of a matrix whose shape was lost.
  if (tensor.rows == 1 && tensor.encoding.layout == Layout::flat && container != Container::gguf) {
    return tensor.cols == uint64_t{spec.rows} * spec.cols;
  }
  return tensor.rows == spec.rows && tensor.cols == spec.cols;
}

/// Old checkpoints hold these tables, which follow from the config.
bool is_derived(std::string_view name) { return name.find("rotary_emb.") != std::string::npos; }

const char* advice_on_missing_tensors(Container container) {
  if (container == Container::gguf) return "";
  return container == Container::safetensors
             ? ". Is the config this model's, and is the checkpoint whole? Name its folder, not a "
               "shard"
             : ". If this is one shard of a model, merge the shards: lacuna convert SHARD... -o "
               "OUT";
}

}  // namespace

Inventory::Inventory(const Archive& archive) : container_(archive.container) {
  for (const StoredTensor& stored : archive.tensors) {
    const std::string& name = stored.name;
    if (!tensors_.emplace(name, &stored).second) {
      fail(ErrorKind::malformed, "tensor ", quote(name), " appears twice (a duplicate)");
    }
    if (const std::optional<size_t> layer = layer_of(name)) {
      if (*layer >= kMaxLayers) {
        fail(ErrorKind::unsupported, "tensor ", quote(name), " is past the limit of ", kMaxLayers,
             " layers");
      }
      layer_count_ = std::max(layer_count_, *layer + 1);
    }
  }
  // Of two tied matrices, some tools save the head alone.
  if (container_ == Container::safetensors && find(kEmbeddingName) == nullptr &&
      find(kHeadName) != nullptr) {
    tensors_[kEmbeddingName] = find(kHeadName);
    tensors_.erase(kHeadName);
  }
}

const StoredTensor* Inventory::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : found->second;
}

uint64_t Inventory::weight_count(std::string_view name) const {
  const StoredTensor* stored = find(name);
  return stored == nullptr ? 0 : uint64_t{stored->tensor.rows} * stored->tensor.cols;
}

TensorHints Inventory::hints() const {
  return {.has_head = find(kHeadName) != nullptr,
          .query_weights = weight_count(layer_tensor_name(0, "self_attn.q_proj.weight")),
          .key_weights = weight_count(layer_tensor_name(0, "self_attn.k_proj.weight"))};
}

void Inventory::expect_all(const ModelSpec& model) const {
  constexpr size_t kMostNamed = 12;
  std::string names;
  size_t missing = 0;
  for (const TensorSpec& spec : tensor_specs(model)) {
    if (find(spec.name) != nullptr) continue;
    if (++missing <= kMostNamed) names += concat(names.empty() ? "" : ", ", spec.name);
  }
  if (missing == 0) return;
  if (names == kHeadName) {
    const bool has_only_head = find(kEmbeddingName)->name == kHeadName;
    fail(ErrorKind::malformed, "tensor ", has_only_head ? kEmbeddingName : kHeadName,
         " is missing, and the config does not set tie_word_embeddings");
  }
  if (missing > kMostNamed) names += concat(" and ", missing - kMostNamed, " more");
  fail(ErrorKind::malformed, missing, missing == 1 ? " tensor is" : " tensors are",
       " missing: ", names, advice_on_missing_tensors(container_));
}

std::optional<std::string> Inventory::contradiction(const ModelSpec& model) const {
  const std::vector<TensorSpec> specs = tensor_specs(model);
  std::set<std::string> wanted = unused_tensor_names(model);
  for (const TensorSpec& spec : specs) {
    wanted.insert(spec.name);
    const StoredTensor* stored = find(spec.name);
    if (stored != nullptr && !has_shape(stored->tensor, spec, container_)) {
      return concat("tensor ", quote(spec.name), " has the wrong shape: expected ",
                    shape_text(spec.rows, spec.cols), ", found ",
                    shape_text(stored->tensor.rows, stored->tensor.cols));
    }
  }
  for (const auto& [name, stored] : tensors_) {
    if (wanted.contains(std::string(name)) || is_derived(name)) continue;
    return concat("tensor ", quote(name), " has no place in a ", model.family, " model of ",
                  model.layers.size(), " layers");
  }
  for (const LayerSpec& layer : model.layers) {
    if (layer.find_attention() == nullptr) continue;
    const size_t head_dim = layer.find_attention()->head_dim;
    if (head_dim != 0 && head_dim % 2 == 0 && head_dim <= kMaxHeadDim) continue;
    return concat("head_dim: expected an even number up to ", kMaxHeadDim, ", found ", head_dim);
  }
  return std::nullopt;
}

void Inventory::expect_fit(const ModelSpec& model) const {
  expect_all(model);
  if (const auto found = contradiction(model)) fail(ErrorKind::malformed, *found);
}

Tensor Inventory::view(const TensorSpec& spec) const {
  Tensor tensor = tensors_.at(spec.name)->tensor;
  tensor.rows = spec.rows;
  tensor.cols = spec.cols;
  return tensor;
}

}  // namespace lacuna
