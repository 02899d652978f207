#include "formats/base/fault_watch.h"

#include <array>
#include <atomic>

namespace lacuna {

/// A signal handler may take no lock.
struct FaultWatch::Entry {
  std::atomic<const uint8_t*> start;
  std::atomic<size_t> size;
  std::atomic<bool> has_faulted;
};

namespace {

std::array<FaultWatch::Entry, 1024> watched_mappings;

FaultWatch::Entry* watch_mapping(Bytes mapping) {
  if (mapping.empty()) return nullptr;
  for (FaultWatch::Entry& entry : watched_mappings) {
    const uint8_t* unused = nullptr;
    if (!entry.start.compare_exchange_strong(unused, mapping.data())) continue;
    entry.has_faulted = false;
    entry.size = mapping.size();
    return &entry;
  }
  return nullptr;
}

void forget_mapping(FaultWatch::Entry* entry) {
  entry->size = 0;
  entry->start = nullptr;
}

}  // namespace

FaultWatch::FaultWatch(Bytes mapping) : entry_(watch_mapping(mapping), forget_mapping) {}

bool FaultWatch::has_faulted() const { return entry_ && entry_->has_faulted; }

Bytes FaultWatch::note_fault(const void* address) {
  for (Entry& entry : watched_mappings) {
    const Bytes mapping(entry.start.load(), entry.size.load());
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(mapping.data());
    if (offset >= mapping.size()) continue;
    entry.has_faulted = true;
    return mapping;
  }
  return {};
}

}  // namespace lacuna
