#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <variant>

#include "tools/server/embeddings.h"
#include "tools/server/memory_budget.h"
#include "tools/server/request.h"

namespace lacuna {

/// Runs a batcher on a thread of its own, for the requests of many connections.
class Dispatcher {
  struct Job;

 public:
  using Request = std::variant<CompletionRequest, EmbeddingsRequest>;

  /// The model must outlive this.
  Dispatcher(const Model& model, Batcher batcher);
  /// Every ticket must be gone.
  ~Dispatcher();

  [[nodiscard]] size_t context() const { return opened_.context; }
  /// As the batcher was at its start.
  [[nodiscard]] const lacuna_batcher_info& info() const { return opened_; }
  /// As of the last pass.
  [[nodiscard]] uint64_t cache_bytes() const;

  /// A request from its arrival on. Dropping the ticket cancels it.
  class Ticket {
   public:
    /// Throws ApiError if the budget has no room for it.
    Ticket(Dispatcher& dispatcher, Request&& request, std::shared_ptr<MemoryBudget> budget);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    void cancel() const;
    [[nodiscard]] bool is_streamed() const;
    // Each is for a ticket of its kind.
    [[nodiscard]] const CompletionRequest& request() const;
    [[nodiscard]] const EmbeddingsRequest& embeddings_request() const;
    /// What has come since the last call; nothing if `patience` runs out. Throws a failure.
    [[nodiscard]] std::vector<Delta> collect(std::chrono::milliseconds patience) const;

   private:
    std::shared_ptr<Job> job_;
  };

 private:
  void reserve_memory(Job& job) const;
  void run();
  void submit_next(const std::shared_ptr<Job>& job);
  void submit_choice(const std::shared_ptr<Job>& job, const CompletionRequest& request);
  void submit_input(const std::shared_ptr<Job>& job, const EmbeddingsRequest& request);

  const Model& model_;
  Batcher batcher_;
  lacuna_batcher_info opened_ = batcher_.info();
  std::exception_ptr breakdown_;  ///< Why a step failed, until all its requests have been told.

  mutable std::mutex mutex_;
  std::condition_variable has_arrivals_;
  std::vector<std::shared_ptr<Job>> arrivals_;
  uint64_t cache_bytes_ = 0;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace lacuna
