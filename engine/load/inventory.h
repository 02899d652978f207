#pragma once

#include <map>

#include "engine/families/family.h"
#include "engine/model/decoder.h"
#include "formats/archive.h"

namespace lacuna {

/// The tensors that a file has, by name, held against those that a spec calls for.
class Inventory {
 public:
  /// Refuses a name that appears twice. `archive` must outlive this.
  explicit Inventory(const Archive& archive);

  [[nodiscard]] const StoredTensor* find(std::string_view name) const;

  /// One more than the highest layer number in a name.
  [[nodiscard]] size_t layer_count() const { return layer_count_; }

  [[nodiscard]] TensorHints hints() const;

  /// Throws, with a list, unless every tensor of the model is there.
  void expect_all(const ModelSpec& model) const;

  /// Why the tensors cannot be this model's, if so: a shape differs, or one is left over.
  [[nodiscard]] std::optional<std::string> contradiction(const ModelSpec& model) const;

  /// Throws for a tensor that is missing, and for a contradiction.
  void expect_fit(const ModelSpec& model) const;

  /// The tensor in the spec's shape, once there is no contradiction.
  [[nodiscard]] Tensor view(const TensorSpec& spec) const;

 private:
  [[nodiscard]] uint64_t weight_count(std::string_view name) const;

  std::map<std::string_view, const StoredTensor*> tensors_;
  size_t layer_count_ = 0;
  Container container_;
};

}  // namespace lacuna
