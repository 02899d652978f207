#include "engine/schedule/page_budget.h"

#include <algorithm>
#include <set>

namespace lacuna {
namespace {

/// Until its prompt is read, and one more pass is done.
uint64_t wanted_bytes(const Slot& slot) {
  const size_t tokens = std::max(slot.sequence.tokens().size(), slot.task->prompt().size());
  return slot.sequence.bytes_to_reach(tokens + 1 + kMaxDraftTokens);
}

}  // namespace

PageBudget::PageBudget(Instance& instance, std::span<Slot> slots)
    : instance_(instance), slots_(slots), budget_(instance.capacity().page_budget) {}

void PageBudget::note_ending() {
  is_short_ = false;
  // By now the system may have more memory again.
  if (std::ranges::none_of(slots_, &Slot::is_running)) budget_ = instance_.capacity().page_budget;
}

bool PageBudget::claim_room(const Slot* newcomer, uint64_t used_bytes) {
  for (const Slot& slot : slots_) {
    if (slot.is_running() || &slot == newcomer) used_bytes += wanted_bytes(slot);
  }
  // What is held stays claimed, even where the question is only what could be freed.
  return used_bytes <= budget_ &&
         instance_.claim_pages(std::max(used_bytes, instance_.pages().used_bytes()));
}

bool PageBudget::could_have_room(const Slot& newcomer) {
  if (claim_room(&newcomer, instance_.pages().used_bytes())) return true;
  std::set<const uint8_t*> pages;
  uint64_t bytes = 0;
  for (const Slot& slot : slots_) {
    if (!slot.is_running() && &slot != &newcomer) continue;
    slot.sequence.computed().for_each_page([&](const Page& page, uint64_t size) {
      if (pages.insert(page.get()).second) bytes += size;
    });
  }
  return claim_room(&newcomer, bytes);
}

bool PageBudget::reclaim(const Slot* newcomer) {
  while (!claim_room(newcomer, instance_.pages().used_bytes())) {
    Slot* oldest = nullptr;
    for (Slot& slot : slots_) {
      if (slot.is_running() || &slot == newcomer || slot.sequence.cached() == 0) continue;
      if (oldest == nullptr || slot.last_used < oldest->last_used) oldest = &slot;
    }
    if (oldest != nullptr) {
      // From the end, since a start is the likeliest to be of use again.
      Sequence& sequence = oldest->sequence;
      sequence.rewind(
          sequence.reusable((sequence.cached() - 1) / kSegmentPositions * kSegmentPositions));
    } else if (!instance_.finish_writing()) {
      return false;
    }
  }
  return true;
}

bool PageBudget::admits(const Slot& slot) {
  // A task that must wait anyway costs the idle conversations nothing.
  is_short_ = std::ranges::any_of(slots_, &Slot::is_running) && !could_have_room(slot);
  if (!is_short_) reclaim(&slot);
  return !is_short_;
}

void PageBudget::make_room() {
  while (!reclaim(nullptr) && std::ranges::count_if(slots_, &Slot::is_running) > 1) {
    suspend(*std::ranges::max_element(
        slots_, {}, [](const Slot& slot) { return slot.is_running() ? slot.arrival : 0; }));
    is_short_ = true;
  }
}

void PageBudget::note_refusal() {
  budget_ = std::min(budget_, instance_.pages().used_bytes());
  const auto counts = [](const Slot& slot) {
    return slot.is_running() || slot.sequence.cached() != 0;
  };
  const bool is_hopeless =
      !instance_.finish_writing() && std::ranges::count_if(slots_, counts) <= 1;
  // All start anew, since a pass that was abandoned may leave a recurrent state far behind.
  for (Slot& slot : slots_) {
    if (!slot.is_running()) continue;
    if (is_hopeless) return slot.task->end_with_current_exception();
    suspend(slot);
  }
  is_short_ = false;
}

void PageBudget::suspend(Slot& slot) {
  slot.task->suspend();
  // It goes after every idle conversation, and before every earlier task.
  slot.last_used = UINT64_MAX - slot.arrival;
}

}  // namespace lacuna
