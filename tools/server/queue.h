#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>

#include "tools/server/api_error.h"

namespace lacuna {

/// Gives requests the session one at a time, in the order of their arrival.
class Queue {
 public:
  explicit Queue(size_t max_waiting) : max_waiting_(max_waiting) {}

  class Place {
   public:
    explicit Place(Queue& queue) : queue_(queue) {
      const std::lock_guard lock(queue.mutex_);
      if (queue.places_.size() > queue.max_waiting_) {
        throw ApiError(429, "the queue is full; try again", nullptr, "rate_limit_exceeded");
      }
      queue.places_.push_back(this);
    }
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place() {
      const std::lock_guard lock(queue_.mutex_);
      queue_.places_.remove(this);
      queue_.moved_.notify_all();
    }

    /// False if `gives_up()` first.
    template <class GivesUp>
    [[nodiscard]] bool await_turn(const GivesUp& gives_up) const {
      std::unique_lock lock(queue_.mutex_);
      while (queue_.places_.front() != this) {
        if (gives_up()) return false;
        queue_.moved_.wait_for(lock, std::chrono::milliseconds(50));
      }
      return true;
    }

   private:
    Queue& queue_;
  };

 private:
  size_t max_waiting_;
  std::mutex mutex_;
  std::condition_variable moved_;
  std::list<const Place*> places_;
};

}  // namespace lacuna
