#pragma once

#include "engine/cache/saved_session.h"
#include "engine/schedule/capacity.h"
#include "engine/tasks/task.h"

namespace lacuna {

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
  [[nodiscard]] PagePool& pages() { return workspace_.pages; }
  [[nodiscard]] const PagePool& pages() const { return workspace_.pages; }
  [[nodiscard]] uint64_t reserved_bytes() const { return share_.reserved(); }
  /// Whether the runtime lets the pages take so many bytes. One whole context is always granted.
  bool claim_pages(uint64_t bytes);
  /// Null without a folder for it.
  [[nodiscard]] PromptCache* prompt_cache() { return prompt_cache_ ? &*prompt_cache_ : nullptr; }
  /// Waits until the prompt cache holds no pages. False if it held none.
  bool finish_writing() { return prompt_cache_ && prompt_cache_->writer().finish(); }
  /// Null without a draft.
  [[nodiscard]] Drafter* drafter() { return drafter_ ? &*drafter_ : nullptr; }

  [[nodiscard]] TaskContext task_context() {
    return {model_, workspace_.runner, sequence(), drafter_ ? &drafter_->model() : nullptr};
  }

  // These are for the first sequence.

  void feed(Tokens tokens, size_t wanted = 0, float* logits = nullptr) {
    runner().feed(sequence(), tokens, wanted, logits);
  }
  void save(const std::function<uint8_t*(size_t)>& allocate);
  void restore(Bytes state);

 private:
  [[nodiscard]] MemoryLedger::Share reserve_memory(const InstanceOptions& options);
  [[nodiscard]] bool can_spare(uint64_t bytes) const;
  [[nodiscard]] bool has_long_factors() const;
  /// All that the bits of a cache depend on, beside its tokens.
  [[nodiscard]] std::string identity();
  [[nodiscard]] SessionModel session_model() const;

  const LoadedModel& model_;
  Backend backend_;
  Capacity capacity_;
  Footprint footprint_;
  MemoryLedger::Share share_;
  Arena arena_;
  Workspace workspace_;
  std::optional<Drafter> drafter_;
  std::optional<PromptCache> prompt_cache_;
};

}  // namespace lacuna
