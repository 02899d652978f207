#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <variant>

#include "tools/server/embeddings.h"
#include "tools/server/memory_budget.h"
#include "tools/server/reply.h"

namespace lacuna {

/// Runs a batcher on a thread of its own, for the requests of many connections.
class Dispatcher {
  struct Job;

 public:
  using Request = std::variant<CompletionRequest, EmbeddingsRequest>;

  /// The references must outlive this.
  Dispatcher(const Model& model, Batcher& batcher, size_t max_waiting, MemoryBudget& budget);
  /// Every ticket must be gone.
  ~Dispatcher();

  [[nodiscard]] size_t max_tickets() const { return max_tickets_; }

  /// A request from its arrival on. Dropping the ticket cancels it.
  class Ticket {
   public:
    /// Throws ApiError if too many requests wait, or if the budget has no room for this one.
    Ticket(Dispatcher& dispatcher, Request request);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    // Each is for a ticket of its kind.
    [[nodiscard]] const CompletionRequest& request() const;
    [[nodiscard]] const EmbeddingsRequest& embeddings_request() const;
    /// It covers the reply's text too, for as long as it is kept.
    [[nodiscard]] std::shared_ptr<const MemoryBudget::Lease> reply_lease() const;

    /// What has come since the last call; nothing if `patience` runs out. Throws a failure.
    [[nodiscard]] std::vector<Delta> collect(std::chrono::milliseconds patience) const;

   private:
    Dispatcher& dispatcher_;
    std::shared_ptr<Job> job_;
  };

 private:
  void reserve_memory(Job& job) const;
  void run();
  void submit_next(const std::shared_ptr<Job>& job);
  void submit_choice(const std::shared_ptr<Job>& job, const CompletionRequest& request);
  void submit_input(const std::shared_ptr<Job>& job, const EmbeddingsRequest& request);

  const Model& model_;
  Batcher& batcher_;
  MemoryBudget& budget_;
  size_t slots_;
  size_t context_;
  size_t max_tickets_;
  std::exception_ptr breakdown_;  ///< Why a step failed, until all its requests have been told.

  std::mutex mutex_;
  std::condition_variable has_arrivals_;
  std::vector<std::shared_ptr<Job>> arrivals_;
  size_t tickets_ = 0;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace lacuna
