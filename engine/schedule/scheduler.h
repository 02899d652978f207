#pragma once

#include <list>
#include <memory>

#include "engine/schedule/page_budget.h"
#include "engine/tasks/generate/generation.h"

namespace lacuna {

/// How a prompt compares with the text of a slot, in tokens.
struct Overlap {
  size_t common;
  size_t last_prompt;
  size_t held;  ///< The last prompt and its answer.
};

/// Where the reuse of another request's cache may end.
enum class Reuse {
  /// The requests may be of different people. If reuse ended at the first wrong token, its count or
  /// its time would let one of them find out another's text token by token. So it ends only at a
  /// multiple of kReuseBlock, or at the end of a message, a whole prompt or a whole answer.
  at_boundaries,
  anywhere
};

constexpr size_t kReuseBlock = 128;

/// Continuous batching with chunked prefill: advances many tasks together, each in a slot.
class Scheduler {
 public:
  /// `instance` must outlive this, and nothing else may use it while a request is unfinished.
  explicit Scheduler(Instance& instance, Reuse reuse = Reuse::at_boundaries);

  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  /// The request waits for a slot and for pages, behind earlier ones. Throws if it can never be
  /// served. Callbacks may call this.
  void submit(GenerationRequest request);
  /// The same for any task of this instance.
  void submit(std::unique_ptr<Task> task) { waiting_.push_back(std::move(task)); }

  /// One pass over the weights: a token for each answer, and a piece of each prompt.
  void step();
  /// Ends every request.
  void cancel_all();

  [[nodiscard]] size_t unfinished() const;

 private:
  /// How much of the task's prompt it may know the slot to have. Nothing else compares them.
  [[nodiscard]] size_t common_start(const Slot& slot, const Task& task) const;
  [[nodiscard]] Overlap overlap(const Slot& slot, const Task& task) const;
  void for_each_unfinished(void (Task::*action)());
  void retire_ended();
  void admit_waiting();
  Slot* find_extended(const Task& task);
  Slot* find_oldest(const Task& task, bool (*suits)(Overlap));
  void start_waiting();
  void try_start(Slot& slot);
  void start(Slot& slot, size_t shared);
  void draft(Drafter& drafter);
  void plan_pass();
  void run_pass();
  void keep_prompt(Slot& slot);
  void note_pass(DraftLedger& ledger, double seconds) const;

  Instance& instance_;
  Reuse reuse_;
  std::vector<Slot> slots_;
  PageBudget budget_{instance_, slots_};
  std::list<std::unique_ptr<Task>> waiting_;
  uint64_t clock_ = 0;
  // The pass that is under way: who has which work.
  std::vector<Task*> workers_;
  std::vector<Work> works_;
};

/// Runs one request to its end, and throws its failure. Its `on_end` is not used.
GenerationReport generate(Instance& instance, GenerationRequest request);

}  // namespace lacuna
