#include "engine/runtime/turns.h"

#include <algorithm>

namespace lacuna {
namespace {

using namespace std::chrono_literals;

/// The holder may get so far ahead, since each change of hands idles the threads for a moment.
constexpr auto kSlice = 20ms;
/// Between two passes, a holder sends its tokens. It is awaited for so long.
constexpr auto kGrace = 1ms;

}  // namespace

bool Turns::Taker::is_next() const {
  if (turns_.is_taken_) return false;
  const Taker* neediest = *std::ranges::min_element(turns_.waiting_, {}, &Taker::used_);
  const bool goes_on = turns_.last_used_ < neediest->used_ + kSlice;
  if (turns_.last_ == this) return goes_on || neediest == this;
  return neediest == this && (!goes_on || Clock::now() >= turns_.last_end_ + kGrace);
}

void Turns::Taker::lock() {
  if (depth_ == 0) {
    std::unique_lock lock(turns_.mutex_);
    used_ = std::max(used_, turns_.least_used_);
    turns_.waiting_.push_back(this);
    while (!is_next()) {
      if (turns_.is_taken_) {
        turns_.is_free_.wait(lock);
      } else {
        turns_.is_free_.wait_for(lock, kGrace);
      }
    }
    turns_.least_used_ = (*std::ranges::min_element(turns_.waiting_, {}, &Taker::used_))->used_;
    std::erase(turns_.waiting_, this);
    turns_.is_taken_ = true;
    start_ = Clock::now();
  }
  ++depth_;
}

void Turns::Taker::unlock() {
  if (--depth_ != 0) return;
  const std::lock_guard lock(turns_.mutex_);
  turns_.is_taken_ = false;
  turns_.last_ = this;
  turns_.last_end_ = Clock::now();
  turns_.last_used_ = used_ += turns_.last_end_ - start_;
  turns_.is_free_.notify_all();
}

}  // namespace lacuna
