// The program's two streams: results on stdout, everything else on stderr.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <thread>

#include "formats/base/json.h"
#include "formats/base/reporter.h"

namespace lacuna {

/// With its control characters spelled out, so that a model's or a file's text cannot steer a
/// terminal. The functions below do this to all that they write to one.
std::string as_shown(std::string_view text);

/// Writes to stdout at once. Throws if that fails.
void print(std::string_view text);
/// Prints an object of figures, as JSON or with one on each line.
void print_figures(const Json& figures, bool as_json);
/// Text on stderr.
void print_aside(std::string_view text);
/// A line on stderr.
void note(std::string_view line);
void warn(const std::string& message);
void complain(const std::exception& error);
/// Shows what the library reports through those, and in progress bars.
Reporter terminal_reporter();

/// `value` with so many digits after the point.
std::string fixed(double value, int digits);

/// Text for a column of a table, on one line.
std::string cell(std::string text, size_t width);

/// A bar on a terminal, which moves on with the clock even while the work says nothing. The newest
/// one hides the others. Elsewhere, it is a plain line every half minute.
class ProgressBar : public Progress {
 public:
  /// A total of 0 is unknown.
  explicit ProgressBar(std::string label, double total = 0);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() override;

  void advance(double amount) override;
  void skip(double amount) override;
  /// For work whose total is not known at its start. The first call counts as skipped.
  void reach(double done, double total);

 private:
  using Clock = std::chrono::steady_clock;

  /// Empty unless the time left can be told.
  [[nodiscard]] std::string state() const;
  void draw() const;
  static void tick();

  std::string label_;
  double total_;
  double done_ = 0;
  double skipped_ = 0;
  bool is_on_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_shown_ = start_;
  ProgressBar* hidden_ = nullptr;
  std::thread ticker_;  ///< Only the oldest bar has one.
};

}  // namespace lacuna
