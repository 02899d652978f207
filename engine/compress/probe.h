#pragma once

#include <map>

#include "engine/compress/evaluation.h"

namespace lacuna {

/// Tensors by name, which take the place of a model's own.
using Replacements = std::map<std::string, Tensor, std::less<>>;

/// Finds how far a change of some tensors moves a model's predictions on a short text. It runs only
/// the layers from the first of those on.
class Probe {
 public:
  /// The chunks are equally long. `model` must outlive this.
  Probe(const LoadedModel& model, Chunks chunks, Backend& backend);

  static uint64_t bytes(const ModelSpec& spec, size_t chunks, size_t length, Backend& backend);

  /// The mean KL divergence, or a huge number if the changed model overflows.
  double divergence_with(const Replacements& replacements);

 private:
  void predict(std::vector<float>& logits, Runner::Shortcut shortcut,
               const std::function<bool()>& before_layer = nullptr);

  const LoadedModel& model_;
  Backend& backend_;
  Chunks chunks_;
  size_t length_ = chunks_[0].size();
  size_t rows_ = chunks_.size() * length_;
  Decoder decoder_;
  Arena arena_;
  Runner runner_;
  PagePool pages_;
  std::vector<Sequence> sequences_;
  std::vector<std::vector<float>> residuals_;      ///< Before each layer.
  std::optional<size_t> changed_from_ = SIZE_MAX;  ///< The first layer that the last probe changed.
  std::vector<float> original_;
  std::vector<float> changed_;
};

}  // namespace lacuna
