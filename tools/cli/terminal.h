// The program's two streams: results on stdout, everything else on stderr.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "formats/base/json.h"

namespace lacuna {

/// Writes to stdout at once. Throws if that fails.
void print(std::string_view text);
/// Prints an object of figures, as JSON or with one on each line.
void print_figures(const Json& figures, bool as_json);
/// A line on stderr.
void note(std::string_view line);
void warn(const std::string& message);

/// `value` with so many digits after the point.
std::string fixed(double value, int digits);

/// A bar on a terminal. Elsewhere, a plain line every half minute.
class Progress {
 public:
  /// A total of 0 is unknown.
  Progress(std::string label, double total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance(double amount);
  /// Work that was done earlier, and so says nothing about the time left.
  void skip(double amount);

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  double total_;
  double done_ = 0;
  double skipped_ = 0;
  bool is_on_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_shown_ = start_;
};

}  // namespace lacuna
