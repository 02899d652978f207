#pragma once

#include <future>
#include <mutex>

#include "tools/server/http.h"
#include "tools/server/memory_budget.h"

namespace lacuna {

/// Templates, schemas and models' files nest deeper than a connection's stack allows.
template <class Work>
auto on_large_stack(const Work& work) {
  return std::async(std::launch::async, std::cref(work)).get();
}

/// Takes bodies in and reads them, in bounded memory however many clients send at once. A small
/// body never waits for a large one.
class Intake {
 public:
  /// `budget` must outlive this.
  explicit Intake(MemoryBudget& budget) : budget_(budget) {}

  class Body {
   public:
    /// Waits until all of it has come. Throws ApiError.
    Body(Intake& intake, Exchange& http);

    /// Calls `use` on a large stack, when the body has its turn.
    void read(const std::function<void(std::string_view)>& use) const;

   private:
    Intake& intake_;
    MemoryBudget::Lease lease_;
    std::string text_;
  };

 private:
  MemoryBudget& budget_;
  // Parsing and tokenizing take many times a body's size, so bodies take turns at that.
  std::mutex small_turn_;
  std::mutex large_turn_;
};

}  // namespace lacuna
