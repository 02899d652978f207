#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <vector>

namespace lacuna {

/// A lock that gives all who want it the same share of time, as fair queueing does. So a small
/// model is not held to the pace of a large one, as it would be if their passes alternated.
class Turns {
  using Clock = std::chrono::steady_clock;

 public:
  /// One caller at a time, who may lock it again while it holds it.
  class Taker {
   public:
    explicit Taker(Turns& turns) : turns_(turns) {}

    void lock();
    void unlock();

   private:
    [[nodiscard]] bool is_next() const;

    Turns& turns_;
    size_t depth_ = 0;
    Clock::duration used_{};
    Clock::time_point start_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable is_free_;
  std::vector<const Taker*> waiting_;
  bool is_taken_ = false;
  // Of the last to hold it.
  const Taker* last_ = nullptr;
  Clock::duration last_used_{};
  Clock::time_point last_end_;
  Clock::duration least_used_{};  ///< Whoever has been idle goes on from here, with nothing saved.
};

}  // namespace lacuna
