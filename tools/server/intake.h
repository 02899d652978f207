#pragma once

#include <httplib.h>

#include <mutex>

#include "tools/server/memory_budget.h"

namespace lacuna {

/// Takes bodies in and reads them, in bounded memory however many clients send at once. A small
/// body never waits for a large one.
class Intake {
 public:
  /// `budget` must outlive this.
  explicit Intake(MemoryBudget& budget) : budget_(budget) {}

  /// Calls `read` on another thread, when the body has come and has its turn. Throws ApiError.
  void take(const httplib::Request& request, const httplib::ContentReader& reader,
            const std::function<void(std::string_view)>& read);

 private:
  MemoryBudget& budget_;
  // Parsing and tokenizing take many times a body's size, so bodies take turns at that.
  std::mutex small_turn_;
  std::mutex large_turn_;
};

}  // namespace lacuna
