#pragma once

#include "engine/compress/plan.h"
#include "engine/compress/quick/feedback.h"
#include "engine/compress/quick/statistics.h"

namespace lacuna {

/// The method `quick`. It does each step only when a result needs it:
///
/// 1. The *survey* is a short pass of the exact model. It is enough to rotate by.
/// 2. The *proxy* is the model, rotated and plainly rounded. It stands in for the exact one from
///    here on, since it is three times as fast.
/// 3. Probes of the proxy give the sensitivities.
/// 4. A long pass of the proxy gives the statistics for error feedback.
class Quick {
 public:
  explicit Quick(Job& job);

  const Sensitivities& sensitivities();
  /// Gathers what the tensors of `plan` need.
  void prepare(const Plan& plan);
  /// After `prepare`. Text that the model wrote, and that nothing was measured on.
  Chunks held_back_text();
  /// After both. It is fastest in the order of the checkpoint.
  PackedTensor make(const ModelTensor& tensor, const Choice& choice);

  /// About the most private memory that this takes for a plan.
  [[nodiscard]] uint64_t working_bytes(const Plan& plan) const;

 private:
  struct Proxy {
    std::vector<PackedTensor> tensors;
    std::optional<LoadedModel> model;
  };

  const Statistics& survey();
  const LoadedModel& proxy();
  const Statistics& statistics();
  const Chunks& spare_text();
  Sensitivities probe_tensors();
  PackedTensor round(size_t group, const Tensor& tensor, const Choice& choice);
  [[nodiscard]] PackedTensor round_plainly(const ModelTensor& tensor, Dtype dtype,
                                           float coarseness);
  [[nodiscard]] size_t group_of(const ModelTensor& tensor) const;
  Vector factors(size_t group, const Statistics& statistics);
  const Feedback& feedback(size_t group, const Statistics& statistics, bool is_rotated);
  [[nodiscard]] uint64_t measuring_bytes() const;

  Job& job_;
  const std::vector<ModelTensor>& tensors_ = job_.model.checkpoint().tensors;
  const std::vector<TensorGroup> groups_ = group_tensors(job_.model.spec());
  const PassSize survey_size_;
  const PassSize pass_size_;
  std::vector<std::vector<Vector>> column_energies_;  ///< Of each group's members.
  std::optional<Statistics> survey_;
  std::optional<Proxy> proxy_;
  std::optional<Statistics> statistics_;
  std::optional<Chunks> spare_text_;
  std::optional<Sensitivities> sensitivities_;
  bool uses_feedback_ = false;
  std::optional<std::pair<size_t, bool>> feedback_key_;
  std::optional<Feedback> feedback_;
};

}  // namespace lacuna
