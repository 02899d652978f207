// The names, roles and shapes of the tensors that a model has.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

namespace lacuna {

/// What llama.cpp's converter does to a tensor.
enum class GgufChange {
  none,
  paired_rows,  ///< In some architectures, the rows that RoPE mixes are put side by side.
  negated_exp,  ///< x is stored as -exp(x).
};

/// A kind of tensor, which is known by this constant's address. Within a layer, its names follow
/// the layer's own.
struct TensorName {
  const char* usual;  ///< In transformers.
  const char* in_gguf;
  GgufChange change = GgufChange::none;
};

/// Where a checkpoint departs from the usual names.
struct TensorNames {
  bool are_of_gguf = false;
  std::map<const TensorName*, const char*> renamed = {};
  /// Each is one tensor with the rows of several projections, which most checkpoints keep apart.
  std::set<const TensorName*> fused = {};

  [[nodiscard]] const char* of(const TensorName& name) const;
};

enum class Role {
  embedding,
  layer_embedding,
  head,
  projection,
  norm,       ///< It lacks the model's `norm_offset`.
  parameter,  ///< A bias, a filter, or any other small tensor.
  unused,     ///< A checkpoint may have it to no purpose.
};

struct TensorSpec {
  std::string name;
  Role role;
  size_t rows;  ///< 1 for a vector.
  size_t cols;
  const TensorName* kind = nullptr;
  /// Twice its layer's number for the mixer's tensors, and one more for the layer's others.
  std::optional<size_t> half_layer = std::nullopt;
  std::string input = {};  ///< Of a projection: the name of the first one that has its input.
  /// The name of a tensor in which a GGUF file may have this one's rows, with its neighbours'.
  std::string stack = {};
};

std::string layer_tensor_name(size_t layer, std::string_view rest, const TensorNames& names = {});
/// The layer that such a name has.
std::optional<size_t> layer_of(std::string_view name, const TensorNames& names = {});

}  // namespace lacuna
