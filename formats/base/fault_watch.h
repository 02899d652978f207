#pragma once

#include <memory>

#include "formats/base/bytes.h"

namespace lacuna {

/// Lets a program outlive a mapped file that is cut short, or whose disk fails. Its handler of that
/// fault puts zeros in the file's place, and whoever watches the file discards what came of them.
class FaultWatch {
 public:
  /// For a whole mapping.
  explicit FaultWatch(Bytes mapping);

  [[nodiscard]] bool has_faulted() const;

  /// For the signal handler. The watched mapping that has this address; empty if there is none.
  static Bytes note_fault(const void* address);

  struct Entry;

 private:
  std::unique_ptr<Entry, void (*)(Entry*)> entry_;  ///< Null if too many files are watched.
};

}  // namespace lacuna
