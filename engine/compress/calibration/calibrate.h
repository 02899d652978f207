#pragma once

#include "engine/compress/evaluation.h"
#include "engine/compress/plan.h"

namespace lacuna {

/// The method `calibrated`, for the tensors of the layers.
class Calibration {
 public:
  /// Throws for what would otherwise stop it after an hour of fitting.
  explicit Calibration(Job& job);

  /// How far pruning each projection alone moves the model's predictions.
  Sensitivities pruning_costs();
  void fit_layers(const Plan& plan);
  /// After that. Nothing for a tensor that it has not changed.
  [[nodiscard]] std::optional<PackedTensor> make(const ModelTensor& tensor) const;
  /// The model writes this, since a given text that is narrow would flatter the result.
  Chunks held_back_text();

  /// About the most private memory that this takes.
  [[nodiscard]] uint64_t working_bytes() const;

 private:
  [[nodiscard]] uint64_t activation_bytes() const;
  [[nodiscard]] Chunks write_text() const;
  const Chunks& all_text();
  Chunks fitting_text();

  Job& job_;
  const InstanceOptions machine_;
  const size_t chunks_;  ///< For fitting.
  std::optional<Chunks> text_;
  std::vector<Source> saved_;
  std::map<std::string, Tensor, std::less<>> fitted_;
};

}  // namespace lacuna
