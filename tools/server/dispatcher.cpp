#include "tools/server/dispatcher.h"

#include <utility>

#include "tools/server/api_error.h"

namespace lacuna {

struct Dispatcher::Job {
  explicit Job(CompletionRequest checked) : request(std::move(checked)) {}

  void post(Delta delta) {
    const std::lock_guard lock(mutex);
    // Waking a thread for each token would take a core from the model.
    is_urgent |= request.is_streamed || delta.end;
    mailbox.push_back(std::move(delta));
    if (is_urgent) has_mail.notify_one();
  }

  void fail(const std::exception_ptr& cause) {
    is_cancelled = true;
    const std::lock_guard lock(mutex);
    if (!failure) failure = cause;
    has_mail.notify_one();
  }

  const CompletionRequest request;
  size_t submitted_choices = 0;  ///< Only the dispatcher's thread uses this.
  std::atomic<bool> is_cancelled = false;
  std::mutex mutex;
  std::condition_variable has_mail;
  std::vector<Delta> mailbox;
  bool is_urgent = false;
  std::exception_ptr failure;
};

Dispatcher::Ticket::Ticket(Dispatcher& dispatcher, CompletionRequest request)
    : dispatcher_(dispatcher), job_(std::make_shared<Job>(std::move(request))) {
  const std::lock_guard lock(dispatcher.mutex_);
  if (dispatcher.tickets_ == dispatcher.max_tickets_) {
    throw ApiError(429, "the queue is full; try again", nullptr, "rate_limit_exceeded");
  }
  dispatcher.arrivals_.push_back(job_);
  ++dispatcher.tickets_;
  dispatcher.has_arrivals_.notify_one();
}

Dispatcher::Ticket::~Ticket() {
  job_->is_cancelled = true;
  const std::lock_guard lock(dispatcher_.mutex_);
  --dispatcher_.tickets_;
}

const CompletionRequest& Dispatcher::Ticket::request() const { return job_->request; }

std::vector<Delta> Dispatcher::Ticket::collect(std::chrono::milliseconds patience) const {
  std::unique_lock lock(job_->mutex);
  job_->has_mail.wait_for(lock, patience, [&] { return job_->is_urgent || job_->failure; });
  job_->is_urgent = false;
  if (job_->mailbox.empty() && job_->failure) std::rethrow_exception(job_->failure);
  return std::exchange(job_->mailbox, {});
}

Dispatcher::Dispatcher(const Model& model, Batcher& batcher, size_t max_waiting)
    : model_(model),
      batcher_(batcher),
      places_(batcher.info().places),
      max_tickets_(places_ + max_waiting),
      thread_([this] { run(); }) {}

Dispatcher::~Dispatcher() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  has_arrivals_.notify_one();
  thread_.join();
}

void Dispatcher::run() {
  while (true) {
    std::vector<std::shared_ptr<Job>> jobs;
    {
      std::unique_lock lock(mutex_);
      if (batcher_.info().unfinished == 0) {
        breakdown_ = nullptr;
        has_arrivals_.wait(lock, [this] { return !arrivals_.empty() || is_stopping_; });
        if (is_stopping_) return;
      }
      jobs.swap(arrivals_);
    }
    // One request's choices take at most half the places, so that they neither keep others waiting
    // nor drive all the conversations out of the caches.
    for (const std::shared_ptr<Job>& job : jobs) {
      for (size_t i = 0; i < (places_ + 1) / 2; ++i) submit_next_choice(job);
    }
    try {
      batcher_.step();
    } catch (const std::exception&) {
      breakdown_ = std::current_exception();
    }
  }
}

void Dispatcher::submit_next_choice(const std::shared_ptr<Job>& job) try {
  const CompletionRequest& request = job->request;
  if (job->submitted_choices == request.choices || job->is_cancelled) return;
  const size_t choice = job->submitted_choices++;
  GenerateOptions options = request.options;
  if (options.seed != LACUNA_RANDOM_SEED)
    options.seed = (options.seed + choice) % LACUNA_RANDOM_SEED;
  options.receive = [this, job, choice](const lacuna_piece& piece) {
    job->post(describe_piece(job->request, model_, choice, piece));
  };
  options.is_cancelled = [this, job] { return job->is_cancelled || breakdown_; };
  batcher_.submit(request.prompt, options,
                  [this, job, choice](const Answer& answer, const std::exception_ptr& failure) {
                    if (failure || answer.finish == LACUNA_FINISH_CANCELLED) {
                      return job->fail(failure ? failure : breakdown_);
                    }
                    job->post({.choice = choice, .end = static_cast<const lacuna_result&>(answer)});
                    submit_next_choice(job);
                  });
} catch (const std::exception&) {
  job->fail(std::current_exception());
}

}  // namespace lacuna
