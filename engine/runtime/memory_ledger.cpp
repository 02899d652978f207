#include "engine/runtime/memory_ledger.h"

#include <algorithm>

#include "formats/base/error.h"
#include "formats/base/os.h"

namespace lacuna {

void MemoryLedger::refresh() {
  if (shares_.empty()) free_ = {os::available_memory(), os::free_memory()};
}

FreeMemory MemoryLedger::free_without_shares() {
  const std::lock_guard lock(mutex_);
  refresh();
  return free_;
}

MemoryLedger::Balance MemoryLedger::balance() {
  const std::lock_guard lock(mutex_);
  refresh();
  return {budget(), taken()};
}

void MemoryLedger::drop_extras() {
  const std::lock_guard lock(mutex_);
  release_extras();
}

void MemoryLedger::release_extras() {
  for (Share* share : shares_) {
    share->extra_.reset();
    share->extra_bytes_ = 0;
  }
}

uint64_t MemoryLedger::budget() const {
  const uint64_t free = std::min<uint64_t>(free_.to_keep.value_or(UINT64_MAX), SIZE_MAX / 2);
  // Models that no one asked to have together must not take all that the machine has.
  return limit_ != 0 ? std::min(limit_, free) : free / 4 * 3;
}

uint64_t MemoryLedger::reserved() const {
  uint64_t bytes = 0;
  for (auto share = shares_.begin(); share != shares_.end(); ++share) {
    bytes += (*share)->own_bytes_;
    for (const Weights::value_type& model : (*share)->weights_) {
      const auto has_it = [&](const Share* other) { return other->weights_.contains(model.first); };
      if (std::none_of(shares_.begin(), share, has_it)) bytes += model.second;
    }
  }
  return bytes;
}

uint64_t MemoryLedger::borrowed() const {
  uint64_t bytes = 0;
  for (const Share* share : shares_) bytes += share->borrowed_;
  return bytes;
}

uint64_t MemoryLedger::taken() const {
  uint64_t bytes = reserved() + borrowed();
  for (const Share* share : shares_) bytes += share->extra_bytes_;
  return bytes;
}

/// A lone share has been fitted to all the memory, which may be more than the budget.
bool MemoryLedger::would_exceed_budget(uint64_t bytes) const {
  return shares_.size() > 1 && taken() + bytes > budget();
}

MemoryLedger::Share::Share(MemoryLedger& ledger, Weights weights, uint64_t own_bytes)
    : ledger_(ledger), weights_(std::move(weights)), own_bytes_(own_bytes) {
  const std::lock_guard lock(ledger.mutex_);
  const uint64_t reserved_by_others = ledger.reserved();
  ledger.shares_.push_back(this);
  if (ledger.shares_.size() == 1) return;  // It has been fitted to the whole.
  const uint64_t needed = ledger.reserved() - reserved_by_others;
  uint64_t left = 0;
  const auto fits = [&] {
    // Other programs may have grown meanwhile.
    left = std::min(ledger.budget() - std::min(ledger.budget(), ledger.taken() - needed),
                    os::free_memory().value_or(UINT64_MAX));
    return needed <= left && own_bytes <= os::available_memory().value_or(UINT64_MAX);
  };
  if (fits()) return;
  ledger.release_extras();
  if (fits()) return;
  ledger.shares_.pop_back();
  fail(ErrorKind::no_room, "it needs ", size_text(static_cast<double>(needed)),
       " of memory, and the runtime's other sessions leave ", size_text(static_cast<double>(left)),
       "; close one of them, or choose a smaller `context`");
}

MemoryLedger::Share::~Share() {
  const std::lock_guard lock(ledger_.mutex_);
  std::erase(ledger_.shares_, this);
}

uint64_t MemoryLedger::Share::reserved() const {
  uint64_t bytes = own_bytes_;
  for (const auto& [model, weight_bytes] : weights_) bytes += weight_bytes;
  return bytes;
}

bool MemoryLedger::Share::borrow(uint64_t bytes) {
  const std::lock_guard lock(ledger_.mutex_);
  if (bytes != 0 && ledger_.shares_.size() > 1) {
    const uint64_t spare = ledger_.budget() - std::min(ledger_.budget(), ledger_.reserved());
    if (bytes > spare / ledger_.shares_.size()) return false;
    if (ledger_.borrowed() - borrowed_ + bytes > spare) return false;
  }
  borrowed_ = bytes;
  if (ledger_.would_exceed_budget(0)) ledger_.release_extras();
  return true;
}

bool MemoryLedger::Share::has_room_for_extra(uint64_t bytes) const {
  const std::lock_guard lock(ledger_.mutex_);
  return !ledger_.would_exceed_budget(bytes);
}

void MemoryLedger::Share::keep_extra(std::shared_ptr<void> extra, uint64_t bytes) {
  const std::lock_guard lock(ledger_.mutex_);
  // Another share may have taken the room while this was made.
  if (ledger_.would_exceed_budget(bytes)) return;
  extra_ = std::move(extra);
  extra_bytes_ = bytes;
}

}  // namespace lacuna
