#include "tools/cli/terminal.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <utility>

#include "formats/base/error.h"
#include "formats/base/json_field.h"
#include "formats/base/os.h"
#include "formats/base/utf8.h"
#include "tools/flag_names.h"
#include "tools/system/system.h"

namespace lacuna {
namespace {

/// What stands on the terminal. A bar's thread writes there too.
struct Screen {
  std::mutex mutex;
  std::condition_variable has_changed;
  ProgressBar* newest_bar = nullptr;
  bool is_after_bar = false;  ///< Where the cursor stands.
} screen;

void erase_bar() {
  if (std::exchange(screen.is_after_bar, false)) sys::write_text(stderr, "\r\033[K");
}

bool write(std::FILE* stream, std::string_view text) {
  static const bool shows_output = sys::is_terminal(stdout);
  static const bool shows_errors = sys::is_terminal(stderr);
  if (!(stream == stdout ? shows_output : shows_errors)) return sys::write_text(stream, text);
  const std::lock_guard lock(screen.mutex);
  erase_bar();
  return sys::write_text(stream, as_shown(text));
}

std::string duration_text(double seconds) {
  return seconds < 100 ? fixed(seconds, 0) + " s" : fixed(seconds / 60, 0) + " min";
}

}  // namespace

std::string as_shown(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string shown;
  while (!text.empty()) {
    const auto [code, size, state] = first_character(text);
    text.remove_prefix(size);
    // The rest of a line's end may come with the next piece.
    if (code == '\r' && (text.empty() || text.front() == '\n')) continue;
    const bool is_control = code < ' ' || (code >= 0x7F && code < 0xA0);
    if (is_control && code != '\n' && code != '\t') {
      shown += concat("\\x", kDigits[code >> 4], kDigits[code & 15]);
    } else {
      append_utf8(shown, code);
    }
  }
  return shown;
}

void print(std::string_view text) {
  if (!write(stdout, text)) {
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

void print_aside(std::string_view text) { write(stderr, text); }

void note(std::string_view line) { print_aside(concat(line, '\n')); }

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
      text, [](char c) { return c == '\n' || c == '\t'; }, '?');
  text = as_shown(text);
  const auto extra_bytes = static_cast<size_t>(std::ranges::count_if(text, is_continuation_byte));
  text.resize(std::max(text.size() + 1, width + extra_bytes), ' ');
  return text;
}

ProgressBar::ProgressBar(std::string label, double total)
    : label_(std::move(label)), total_(total), is_on_terminal_(sys::is_terminal(stderr)) {
  if (!is_on_terminal_) return;
  const std::lock_guard lock(screen.mutex);
  if (screen.newest_bar == nullptr) {
    os::without_signals([this] { ticker_ = std::thread(tick); });
  }
  hidden_ = std::exchange(screen.newest_bar, this);
}

ProgressBar::~ProgressBar() {
  if (!is_on_terminal_) return;
  {
    const std::lock_guard lock(screen.mutex);
    ProgressBar** link = &screen.newest_bar;
    while (*link != this) link = &(*link)->hidden_;
    *link = hidden_;
    if (hidden_ == nullptr && screen.newest_bar != nullptr) {
      // A newer bar outlives this one, and takes its thread over.
      ProgressBar* oldest = screen.newest_bar;
      while (oldest->hidden_ != nullptr) oldest = oldest->hidden_;
      oldest->ticker_ = std::move(ticker_);
    }
    if (screen.newest_bar == nullptr) erase_bar();
  }
  screen.has_changed.notify_all();
  if (ticker_.joinable()) ticker_.join();
}

void ProgressBar::tick() {
  constexpr std::chrono::milliseconds kFirstWait{500};
  constexpr std::chrono::milliseconds kWait{200};
  std::unique_lock lock(screen.mutex);
  const auto has_ended = [] { return screen.newest_bar == nullptr; };
  for (auto wait = kFirstWait; !screen.has_changed.wait_for(lock, wait, has_ended); wait = kWait) {
    screen.newest_bar->draw();
  }
}

void ProgressBar::skip(double amount) {
  const std::lock_guard lock(screen.mutex);
  done_ += amount;
  skipped_ = done_;
  start_ = Clock::now();
}

void ProgressBar::reach(double done, double total) {
  if (total_ != 0) return advance(done - done_);
  skip(done);
  const std::lock_guard lock(screen.mutex);
  total_ = total;
}

void ProgressBar::advance(double amount) {
  const std::lock_guard lock(screen.mutex);
  done_ += amount;
  if (is_on_terminal_ || Clock::now() - last_shown_ < std::chrono::seconds(30)) return;
  last_shown_ = Clock::now();
  if (const std::string text = state(); !text.empty()) note(concat(label_, ": ", text));
}

std::string ProgressBar::state() const {
  if (total_ <= 0 || done_ <= skipped_) return "";
  const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
  const double left = seconds * std::max(total_ - done_, 0.0) / (done_ - skipped_);
  return concat(fixed(100 * std::min(done_ / total_, 1.0), 0), "%, ", duration_text(left), " left");
}

void ProgressBar::draw() const {
  constexpr size_t kWidth = 20;
  std::string text = state();
  if (text.empty()) {
    text = concat("... ",
                  duration_text(std::chrono::duration<double>(Clock::now() - last_shown_).count()));
  } else {
    std::string bar(static_cast<size_t>(std::min(done_ / total_, 1.0) * kWidth), '#');
    bar.resize(kWidth, '.');
    text = concat('[', bar, "] ", text);
  }
  sys::write_text(stderr, concat('\r', cell(label_.substr(0, 36), 0), text, "\033[K"));
  screen.is_after_bar = true;
}

}  // namespace lacuna
