#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include <lacuna/lacuna.hpp>

namespace lacuna {

struct Logprob {
  lacuna_token token;
  double value;
};

struct TokenLogprobs {
  Logprob picked;
  std::vector<Logprob> top;
};

/// In tokens.
struct PromptProgress {
  size_t processed;
  size_t total;
};

/// A piece of one choice, its end, or news of its prompt. An embedding counts as a choice of one
/// piece.
struct Delta {
  size_t choice;
  std::string text = {};
  lacuna_piece_kind kind = LACUNA_PIECE_TEXT;
  std::optional<TokenLogprobs> logprobs = std::nullopt;
  std::optional<lacuna_result> end = std::nullopt;
  Embedding embedding = {};
  std::optional<PromptProgress> progress = std::nullopt;
  lacuna_token token = -1;
};

/// Takes a request's deltas from the batcher's callbacks to whoever pulls them: a connection of the
/// server, or Python. So a reader that is slow holds up no one else. Any thread may use it.
class Mailbox {
 public:
  /// Unless it is streamed, only an end wakes the reader: waking one for each token would take a
  /// core from the model. For that reason too, a stream's pieces may be gathered for a `pause`.
  explicit Mailbox(bool is_streamed = true, std::chrono::milliseconds pause = {})
      : is_streamed_(is_streamed), pause_(pause) {}

  void post(Delta delta) {
    const std::lock_guard lock(mutex_);
    has_end_ |= delta.end.has_value();
    deltas_.push_back(std::move(delta));
    if (has_end_ || (is_streamed_ && !is_pausing_)) has_news_.notify_one();
  }

  /// Only the first cause is kept.
  void fail(const std::exception_ptr& cause) {
    cancel();
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = cause;
    has_news_.notify_one();
  }

  /// The request ends at once, or at the batcher's next step.
  void cancel() { is_cancelled_ = true; }
  [[nodiscard]] bool is_cancelled() const { return is_cancelled_; }

  /// Whether `pull` would return or throw at once.
  [[nodiscard]] bool has_news() {
    const std::lock_guard lock(mutex_);
    return is_urgent();
  }

  /// The oldest deltas, perhaps none if `patience` runs out. After the last, it throws a failure.
  std::vector<Delta> pull(std::chrono::milliseconds patience, size_t most = SIZE_MAX) {
    std::unique_lock lock(mutex_);
    if (patience.count() != 0) {
      is_pausing_ = true;
      has_news_.wait_until(lock, pause_end_, [&] { return has_end_ || failure_; });
      is_pausing_ = false;
      has_news_.wait_for(lock, patience, [&] { return is_urgent(); });
    }
    if (deltas_.empty() && failure_) std::rethrow_exception(failure_);
    const auto end = deltas_.begin() + static_cast<ptrdiff_t>(std::min(most, deltas_.size()));
    std::vector<Delta> pulled(std::move_iterator(deltas_.begin()), std::move_iterator{end});
    deltas_.erase(deltas_.begin(), end);
    has_end_ &= !deltas_.empty();
    if (!pulled.empty()) pause_end_ = std::chrono::steady_clock::now() + pause_;
    return pulled;
  }

 private:
  [[nodiscard]] bool is_urgent() const {
    return has_end_ || failure_ || (is_streamed_ && !deltas_.empty());
  }

  bool is_streamed_;
  std::chrono::milliseconds pause_;
  std::atomic<bool> is_cancelled_ = false;
  std::mutex mutex_;
  std::condition_variable has_news_;
  std::deque<Delta> deltas_;
  bool has_end_ = false;
  bool is_pausing_ = false;
  std::chrono::steady_clock::time_point pause_end_;
  std::exception_ptr failure_;
};

}  // namespace lacuna
