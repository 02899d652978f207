#pragma once

#include "engine/schedule/instance.h"
#include "engine/schedule/slot.h"

namespace lacuna {

/// Keeps the pages of an instance's slots within its budget. Idle conversations lose theirs first.
/// Then new tasks wait, and then the latest of the running ones is suspended: it computes again
/// what it has lost, to the same bits. A task that runs alone always fits, so the earliest always
/// ends.
class PageBudget {
 public:
  /// Both must outlive this.
  PageBudget(Instance& instance, std::span<Slot> slots);

  /// A task has had to wait, and none has ended since.
  [[nodiscard]] bool is_short() const { return is_short_; }
  void note_ending();

  /// Whether the slot's task can read its whole prompt beside those that run.
  bool admits(const Slot& slot);
  /// Comes before each pass.
  void make_room();
  /// The system has refused a page, though the budget had room. From the handler of that error.
  void note_refusal();

 private:
  /// Whether the budget and the runtime have room for what the tasks want. If so, it is claimed.
  bool claim_room(const Slot* newcomer, uint64_t used_bytes);
  /// If every other slot lost all its pages.
  bool could_have_room(const Slot& newcomer);
  /// Takes pages from all but the running tasks and the newcomer, until there is room.
  bool reclaim(const Slot* newcomer);
  static void suspend(Slot& slot);

  Instance& instance_;
  std::span<Slot> slots_;
  uint64_t budget_;
  bool is_short_ = false;
};

}  // namespace lacuna
