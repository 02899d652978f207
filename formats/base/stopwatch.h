#pragma once

#include <chrono>
#include <utility>

namespace lacuna {

class Stopwatch {
 public:
  /// The seconds since its construction, or since the last lap.
  double lap() {
    const Clock::time_point start = std::exchange(start_, Clock::now());
    return std::chrono::duration<double>(start_ - start).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

}  // namespace lacuna
