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
  return {budget(), reserved() + borrowed()};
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

MemoryLedger::Share::Share(MemoryLedger& ledger, Weights weights, uint64_t own_bytes)
    : ledger_(ledger), weights_(std::move(weights)), own_bytes_(own_bytes) {
  const std::lock_guard lock(ledger.mutex_);
  const uint64_t taken = ledger.reserved() + ledger.borrowed();
  ledger.shares_.push_back(this);
  if (ledger.shares_.size() == 1) return;  // It has been fitted to the whole.
  const uint64_t needed = ledger.reserved() + ledger.borrowed() - taken;
  // Other programs may have grown meanwhile.
  const uint64_t left = std::min(ledger.budget() - std::min(ledger.budget(), taken),
                                 os::free_memory().value_or(UINT64_MAX));
  if (needed <= left && own_bytes <= os::available_memory().value_or(UINT64_MAX)) return;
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
  return true;
}

}  // namespace lacuna
