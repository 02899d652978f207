#pragma once

#include "engine/cache/saved_session.h"
#include "engine/tasks/task.h"

namespace lacuna {

constexpr size_t kDefaultContext = 4096;

struct InstanceOptions {
  size_t context = 0;  ///< 0: the model's, at most kDefaultContext, and less if memory is short.
  size_t threads = 0;
  std::string isa = {};
  KvType cache_type = KvType::fp16;
  size_t sequences = 1;
  bool may_have_fewer = false;  ///< If so, only as many sequences as fit.
  size_t decode_threads = 0;    ///< 0: `threads`, or if that is 0 too, as many as prove fastest.
  std::shared_ptr<const LoadedModel> draft = nullptr;
};

/// What the options ask for, if memory is no limit.
Capacity wanted_capacity(const ModelSpec& spec, const InstanceOptions& options);

/// Chooses what the options leave open, or says why what they ask for cannot be had.
Capacity fit_capacity(const ModelSpec& spec, uint64_t weight_bytes, const InstanceOptions& options,
                      Backend& backend, std::optional<uint64_t> free_memory, const Warn& warn);

/// Warns if the weights that each token reads cannot all stay in memory, and names a type that can.
void check_weights_fit(const LoadedModel& model, std::optional<uint64_t> free_memory);

/// A model that is ready to run: threads, a runner and some sequences, within the free memory.
/// One caller at a time.
class Instance {
 public:
  /// `model` must outlive this.
  Instance(const LoadedModel& model, const InstanceOptions& options);

  [[nodiscard]] const LoadedModel& model() const { return model_; }
  [[nodiscard]] const Capacity& capacity() const { return capacity_; }
  [[nodiscard]] const Backend& backend() const { return backend_; }
  [[nodiscard]] Backend& backend() { return backend_; }
  [[nodiscard]] ThreadPool& pool() { return backend_.pool; }
  [[nodiscard]] Runner& runner() { return workspace_.runner; }
  [[nodiscard]] Sequence& sequence(size_t index = 0) { return workspace_.sequences[index]; }
  [[nodiscard]] const Sequence& sequence(size_t index = 0) const {
    return workspace_.sequences[index];
  }
  [[nodiscard]] float* logits() const { return workspace_.logits; }
  /// Null without a draft.
  [[nodiscard]] Drafter* drafter() { return drafter_ ? &*drafter_ : nullptr; }

  [[nodiscard]] TaskContext task_context() const {
    return {model_, workspace_.runner, sequence(), drafter_ ? &drafter_->model() : nullptr};
  }

  // These are for the first sequence.

  void feed(Tokens tokens, size_t wanted = 0, float* logits = nullptr) {
    runner().feed(sequence(), tokens, wanted, logits);
  }
  void save(const std::function<uint8_t*(size_t)>& allocate);
  void restore(Bytes state) { restore_session(sequence(), session_model(), state); }

 private:
  [[nodiscard]] SessionModel session_model() const;

  const LoadedModel& model_;
  Backend backend_;
  Capacity capacity_;
  Arena arena_;
  Workspace workspace_;
  std::optional<Drafter> drafter_;
};

}  // namespace lacuna
