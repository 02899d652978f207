#include "engine/layers/part.h"

#include <algorithm>

#include "formats/weights/codec.h"

namespace lacuna {
namespace {

/// Column by column, as the kernels want a filter.
std::vector<float> decode_transposed(const Tensor& tensor) {
  std::vector<float> numbers(tensor.rows * tensor.cols);
  std::vector<float> weights(tensor.cols);
  for (size_t row = 0; row < tensor.rows; ++row) {
    decode(tensor, row, 0, tensor.cols, weights.data());
    for (size_t col = 0; col < tensor.cols; ++col) numbers[col * tensor.rows + row] = weights[col];
  }
  return numbers;
}

}  // namespace

LayerContext::LayerContext(const Needs& needs, size_t hidden_size, BatchLimits limits,
                           Backend& backend, Arena& arena)
    : kernels(backend.kernels),
      pool(backend.pool),
      matmul(limits.rows, needs.widest_input, backend, arena),
      attention(needs.attentions, limits, backend, arena),
      normed(arena.take<float>(uint64_t{limits.rows} * hidden_size)),
      update(arena.take<float>(uint64_t{limits.rows} * hidden_size)),
      max_rows_(limits.rows),
      scratch_(arena.take<float>(uint64_t{limits.rows} * needs.scratch_width)) {
  for (const RotaryShape& shape : needs.rotaries) rotaries.emplace_back(shape, limits, arena);
}

PartBuilder::PartBuilder(const TensorNames& names, size_t hidden_size, float norm_offset,
                         FindTensor find)
    : names_(names), hidden_size_(hidden_size), norm_offset_(norm_offset), find_(std::move(find)) {}

void PartBuilder::begin_part(std::optional<size_t> half_layer, float norm_epsilon) {
  half_layer_ = half_layer;
  norm_epsilon_ = norm_epsilon;
  scratch_width_ = 0;
}

std::string PartBuilder::full_name(const TensorName& name, std::string_view ending) const {
  const std::string own = concat(names_.of(name), ending);
  return half_layer_ ? layer_tensor_name(layer(), own, names_) : own;
}

Tensor PartBuilder::add(const TensorName& name, std::string_view ending, Role role, size_t rows,
                        size_t cols) {
  TensorSpec& spec = needs_.tensors.emplace_back(
      TensorSpec{full_name(name, ending), role, rows, cols, &name, half_layer_});
  if (role == Role::projection && input_.empty()) input_ = spec.name;
  if (role == Role::projection) spec.input = input_;
  if (stack_ != nullptr && *stack_->in_gguf != '\0') spec.stack = full_name(*stack_, ending);
  return find_ && role != Role::unused ? find_(spec) : Tensor();
}

Tensor PartBuilder::matrix(const TensorName& module, Role role, size_t rows, size_t cols) {
  return add(module, ".weight", role, rows, cols);
}

void PartBuilder::begin_input(size_t cols) {
  input_.clear();
  input_cols_ = cols;
  needs_.widest_input = std::max(needs_.widest_input, cols);
}

Projection PartBuilder::projection(const TensorName& module, size_t rows, bool has_bias) {
  Projection made{matrix(module, Role::projection, rows, input_cols_)};
  made.name = needs_.tensors.back().name;
  if (has_bias) made.bias = decode_transposed(add(module, ".bias", Role::parameter, 1, rows));
  return made;
}

void PartBuilder::fusable(const TensorName& fused, std::span<const Slice> slices, bool has_bias) {
  if (!names_.fused.contains(&fused)) {
    stack_ = &fused;
    for (const auto& [name, rows, target] : slices) {
      if (target == nullptr) unused(*name, rows, input_cols_);
      if (target != nullptr) *target = projection(*name, rows, has_bias);
    }
    stack_ = nullptr;
    return;
  }
  size_t all_rows = 0;
  for (const Slice& slice : slices) all_rows += slice.rows;
  const Projection whole = projection(fused, all_rows, has_bias);
  size_t first_row = 0;
  for (const Slice& slice : slices) {
    if (slice.target != nullptr) *slice.target = whole.slice(first_row, slice.rows);
    first_row += slice.rows;
  }
}

RmsNorm PartBuilder::norm(const TensorName& module, size_t size) {
  std::vector<float> weights = decode_transposed(add(module, ".weight", Role::norm, 1, size));
  if (norm_offset_ != 0) {
    for (float& weight : weights) weight += norm_offset_;
  }
  return {size, norm_epsilon_, std::move(weights)};
}

void PartBuilder::unused(const TensorName& module, size_t rows, size_t cols) {
  add(module, ".weight", Role::unused, rows, cols);
  add(module, ".bias", Role::unused, 1, rows);
}

std::vector<float> PartBuilder::parameter(const TensorName& name, size_t rows, size_t cols) {
  return decode_transposed(add(name, "", Role::parameter, rows, cols));
}

Scratch PartBuilder::scratch(size_t width) {
  constexpr size_t kFloatsInCacheLine = 16;
  const Scratch taken{scratch_width_};
  scratch_width_ += round_up(width, kFloatsInCacheLine);
  needs_.scratch_width = std::max(needs_.scratch_width, scratch_width_);
  return taken;
}

size_t PartBuilder::state(uint64_t size) {
  needs_.last_storing_layer = layer();
  const auto offset = static_cast<size_t>(needs_.cache.state_size);
  needs_.cache.state_size += size;
  return offset;
}

size_t PartBuilder::kv_cache(KvShape shape) {
  needs_.last_storing_layer = layer();
  needs_.cache.layers.push_back(shape);
  return kv_caches_[layer()] = needs_.cache.layers.size() - 1;
}

size_t PartBuilder::rotary(const RotaryShape& shape) {
  std::vector<RotaryShape>& all = needs_.rotaries;
  const auto index = static_cast<size_t>(std::ranges::find(all, shape) - all.begin());
  if (index == all.size()) all.push_back(shape);
  return index;
}

}  // namespace lacuna
