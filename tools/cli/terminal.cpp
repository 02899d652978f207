#include "tools/cli/terminal.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "tools/flag_names.h"
#include "tools/system/system.h"

namespace lacuna {
namespace {

/// Whether the cursor stands after a bar.
bool has_bar = false;

void erase_bar() {
  if (std::exchange(has_bar, false)) print_aside("\r\033[K");
}

std::string duration_text(double seconds) {
  return seconds < 100 ? fixed(seconds, 0) + " s" : fixed(seconds / 60, 0) + " min";
}

}  // namespace

void print(std::string_view text) {
  if (!sys::write_text(stdout, text)) {
    fail(ErrorKind::io, "cannot write to standard output: ", system_message(errno));
  }
}

void print_figures(const Json& figures, bool as_json) {
  if (as_json) return print(figures.dump_indented() + '\n');
  for (const auto& [key, value] : JsonField(figures).object()) {
    std::string text = value.dump();
    if (const auto* number = value.get<double>()) text = fixed(*number, *number < 10 ? 5 : 2);
    std::erase_if(text, [](char c) { return c == '"' || c == '[' || c == ']'; });
    print(concat(key, ": ", text, '\n'));
  }
}

void print_aside(std::string_view text) { sys::write_text(stderr, text); }

void note(std::string_view line) {
  erase_bar();
  print_aside(concat(line, '\n'));
}

void warn(const std::string& message) { note("lacuna: warning: " + with_flag_names(message)); }

void complain(const std::exception& error) { note("lacuna: " + with_flag_names(error.what())); }

Reporter terminal_reporter() {
  return {warn, note, [](const std::string& task, double total) {
            return std::make_unique<ProgressBar>(task, total);
          }};
}

std::string fixed(double value, int digits) {
  std::array<char, 352> text{};
  std::ignore = std::snprintf(text.data(), text.size(), "%.*f", digits, value);
  return text.data();
}

std::string cell(std::string text, size_t width) {
  std::ranges::replace_if(
      text, [](char c) { return c < ' ' || c > '~'; }, '?');
  text.resize(std::max(text.size() + 1, width), ' ');
  return text;
}

ProgressBar::ProgressBar(std::string label, double total)
    : label_(std::move(label)), total_(total), is_on_terminal_(sys::is_terminal(stderr)) {}

ProgressBar::~ProgressBar() { erase_bar(); }

void ProgressBar::skip(double amount) {
  done_ += amount;
  skipped_ = done_;
  start_ = Clock::now();
}

void ProgressBar::advance(double amount) {
  using std::chrono_literals::operator""ms;
  done_ += amount;
  const Clock::time_point now = Clock::now();
  if (now - last_shown_ < (is_on_terminal_ ? 200ms : 30'000ms) || done_ <= skipped_) return;
  last_shown_ = now;
  if (total_ <= 0) return;
  const double part = std::min(done_ / total_, 1.0);
  const double seconds = std::chrono::duration<double>(now - start_).count();
  const double left = seconds * std::max(total_ - done_, 0.0) / (done_ - skipped_);
  const std::string state = concat(fixed(100 * part, 0), "%, ", duration_text(left), " left");
  if (!is_on_terminal_) return note(concat(label_, ": ", state));
  constexpr size_t kWidth = 20;
  std::string bar(static_cast<size_t>(part * kWidth), '#');
  bar.resize(kWidth, '.');
  print_aside(concat('\r', label_.substr(0, 36), " [", bar, "] ", state, "\033[K"));
  has_bar = true;
}

}  // namespace lacuna
