#pragma once

#include "engine/tasks/speculate/drafter.h"

namespace lacuna {

/// What a task runs on.
struct TaskContext {
  const LoadedModel& model;
  Runner& runner;
  const Sequence& any_sequence;  ///< Only for its limits, which all share.
  const LoadedModel* draft;      ///< Null without one.
};

/// A request, as the scheduler sees it. It advances a pass at a time: it is asked for its work,
/// takes what the pass computed, and delivers that.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  /// Once it has been suspended, this has its answer so far too.
  [[nodiscard]] virtual Tokens prompt() const = 0;
  /// The start of the prompt that may come from a cache. The rest must be computed.
  [[nodiscard]] virtual Tokens cacheable_start() const = 0;
  /// Tasks with different salts share nothing of their caches.
  [[nodiscard]] virtual std::string_view cache_salt() const = 0;
  /// How many of the prompt's first `count` tokens belong to messages that end within them.
  [[nodiscard]] virtual size_t whole_messages(size_t /*count*/) const { return 0; }
  /// How many tokens at the start are a system turn with its tools, and so nothing that a user
  /// said.
  [[nodiscard]] virtual size_t system_tokens() const { return 0; }
  /// Whether the prompt cache on disk may serve it, and keep its prompt.
  [[nodiscard]] virtual bool uses_prompt_cache() const { return false; }
  /// Whether a later request is likely to go on from this one's text.
  [[nodiscard]] virtual bool may_be_continued() const = 0;
  [[nodiscard]] virtual bool has_started() const = 0;
  [[nodiscard]] virtual bool is_prefilling() const = 0;
  [[nodiscard]] virtual bool has_ended() const = 0;

  /// Takes over a sequence, and keeps what it has of the cacheable start.
  virtual void start(Sequence& sequence) = 0;
  /// Between two passes. It releases its sequence, and waits to be started again.
  virtual void suspend() = 0;
  /// Nothing unless its next work could use a draft model's tokens.
  [[nodiscard]] virtual std::optional<DraftOrder> draft_order() const { return std::nullopt; }
  /// Those draft tokens, which stay valid for its next work.
  virtual void offer(Tokens /*draft_tokens*/) {}
  /// The next piece of the prompt during prefill, of at most `limit` tokens. After that, the
  /// newest token and at most `limit` draft tokens.
  virtual Work next_work(size_t limit) = 0;
  /// Follows a pass that had `work`, with its wanted rows. Tasks may do this on different threads
  /// at once.
  virtual void take(const Work& work, const float* rows) noexcept = 0;
  /// Gives what was taken to the callbacks. The rows must still be there.
  virtual void deliver() noexcept = 0;

  /// Ends it if its caller no longer wants it.
  virtual void poll() noexcept = 0;
  virtual void cancel() = 0;
  virtual void end_with_current_exception() noexcept = 0;
  /// After its end. Leaves the sequence with the tokens whose cache is right.
  virtual void release_sequence() = 0;
  virtual void report_end() const = 0;
};

}  // namespace lacuna
