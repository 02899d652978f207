#include "tools/server/dispatcher.h"

#include <utility>

#include "tools/server/logprobs.h"

namespace lacuna {

/// Each time that a connection wakes, it takes a core from the model. The eye cannot tell this
/// pause.
constexpr std::chrono::milliseconds kStreamPause{40};

struct Dispatcher::Job {
  Job(Request&& checked, std::shared_ptr<MemoryBudget> shared_budget)
      : request(std::move(checked)),
        budget(std::move(shared_budget)),
        request_lease(*budget),
        reply_lease(*budget),
        mailbox(is_streamed(), kStreamPause) {}

  [[nodiscard]] bool is_streamed() const {
    const auto* completion = std::get_if<CompletionRequest>(&request);
    return completion != nullptr && completion->is_streamed;
  }

  void post(Delta delta) {
    reply_lease.cover(unsent_bytes += delta_bytes(delta));
    mailbox.post(std::move(delta));
  }

  const Request request;
  std::shared_ptr<MemoryBudget> budget;
  MemoryBudget::Lease request_lease;
  MemoryBudget::Lease reply_lease;
  Mailbox mailbox;
  size_t submitted = 0;  ///< Of its choices or inputs. Only the dispatcher's thread uses this.
  std::atomic<size_t> unsent_bytes = 0;
};

Dispatcher::Ticket::Ticket(Dispatcher& dispatcher, Request&& request,
                           std::shared_ptr<MemoryBudget> budget)
    : job_(std::make_shared<Job>(std::move(request), std::move(budget))) {
  dispatcher.reserve_memory(*job_);
  const std::lock_guard lock(dispatcher.mutex_);
  dispatcher.arrivals_.push_back(job_);
  dispatcher.has_arrivals_.notify_one();
}

Dispatcher::Ticket::~Ticket() { cancel(); }

void Dispatcher::Ticket::cancel() const { job_->mailbox.cancel(); }

bool Dispatcher::Ticket::is_streamed() const { return job_->is_streamed(); }

const CompletionRequest& Dispatcher::Ticket::request() const {
  return std::get<CompletionRequest>(job_->request);
}

const EmbeddingsRequest& Dispatcher::Ticket::embeddings_request() const {
  return std::get<EmbeddingsRequest>(job_->request);
}

std::vector<Delta> Dispatcher::Ticket::collect(std::chrono::milliseconds patience) const {
  std::vector<Delta> deltas = job_->mailbox.pull(patience);
  if (job_->is_streamed()) {
    for (const Delta& delta : deltas) job_->unsent_bytes -= delta_bytes(delta);
  }
  return deltas;
}

Dispatcher::Dispatcher(const Model& model, Batcher batcher)
    : model_(model), batcher_(std::move(batcher)), thread_([this] { run(); }) {}

Dispatcher::~Dispatcher() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  has_arrivals_.notify_one();
  thread_.join();
}

uint64_t Dispatcher::cache_bytes() const {
  const std::lock_guard lock(mutex_);
  return cache_bytes_;
}

/// A reply whose size is foreseen is refused now, and not after most of its work.
void Dispatcher::reserve_memory(Job& job) const {
  if (const auto* embeddings = std::get_if<EmbeddingsRequest>(&job.request)) {
    job.request_lease.cover(embeddings->token_count() * sizeof(lacuna_token) +
                            embeddings->inputs.size() * embeddings->dimensions * sizeof(float));
    return job.reply_lease.cover(embeddings->reply_bytes());
  }
  const auto& request = std::get<CompletionRequest>(job.request);
  const GenerateOptions& options = request.options;
  const size_t copies = 1 + std::min(request.choices, (opened_.places + 1) / 2);
  job.request_lease.cover(copies * (lacuna_form_bytes(options.answer_form.get()) +
                                    request.prompt.size() * sizeof(lacuna_token) +
                                    2 * options.biases.size() * sizeof(lacuna_logit_bias)));
  job.reply_lease.cover(foreseen_tokens(request, context()) *
                        logprob_bytes(request.top_logprobs.value_or(0)));
}

void Dispatcher::run() {
  while (true) {
    std::vector<std::shared_ptr<Job>> jobs;
    {
      std::unique_lock lock(mutex_);
      const lacuna_batcher_info now = batcher_.info();
      cache_bytes_ = now.cache_bytes;
      if (now.unfinished == 0) {
        breakdown_ = nullptr;
        has_arrivals_.wait(lock, [this] { return !arrivals_.empty() || is_stopping_; });
        if (is_stopping_) return;
      }
      jobs.swap(arrivals_);
    }
    // One request's choices or inputs take at most half the slots, so that they neither keep
    // others waiting nor drive all the conversations out of the caches.
    for (const std::shared_ptr<Job>& job : jobs) {
      for (size_t i = 0; i < (opened_.places + 1) / 2; ++i) submit_next(job);
    }
    try {
      batcher_.step();
    } catch (const std::exception&) {
      breakdown_ = std::current_exception();
    }
  }
}

void Dispatcher::submit_next(const std::shared_ptr<Job>& job) try {
  if (job->mailbox.is_cancelled()) return;
  if (const auto* completion = std::get_if<CompletionRequest>(&job->request))
    return submit_choice(job, *completion);
  submit_input(job, std::get<EmbeddingsRequest>(job->request));
} catch (const std::exception&) {
  job->mailbox.fail(std::current_exception());
}

void Dispatcher::submit_choice(const std::shared_ptr<Job>& job, const CompletionRequest& request) {
  if (job->submitted == request.choices) return;
  const size_t choice = job->submitted++;
  GenerateOptions options = request.options;
  options.cache_salt = request.cache_salt.c_str();
  if (options.seed != LACUNA_RANDOM_SEED)
    options.seed = (options.seed + choice) % LACUNA_RANDOM_SEED;
  options.receive = [this, job, &request, choice](const lacuna_piece& piece) {
    job->post(describe_piece(request, model_, choice, piece));
  };
  if (request.streams_progress) {
    options.show_progress = [job, choice](size_t processed, size_t total) {
      job->post({.choice = choice, .progress = PromptProgress{processed, total}});
    };
  }
  options.is_cancelled = [this, job] { return job->mailbox.is_cancelled() || breakdown_; };
  batcher_.submit(request.prompt, options,
                  [this, job, choice](const Answer& answer, const std::exception_ptr& failure) {
                    if (failure || answer.finish == LACUNA_FINISH_CANCELLED) {
                      return job->mailbox.fail(failure ? failure : breakdown_);
                    }
                    job->post({.choice = choice, .end = static_cast<const lacuna_result&>(answer)});
                    submit_next(job);
                  });
}

void Dispatcher::submit_input(const std::shared_ptr<Job>& job, const EmbeddingsRequest& request) {
  if (job->submitted == request.inputs.size()) return;
  const size_t index = job->submitted++;
  EmbedOptions options = request.options();
  options.is_cancelled = [this, job] { return job->mailbox.is_cancelled() || breakdown_; };
  const auto on_end = [this, job, &request, index](Embedding embedding,
                                                   const std::exception_ptr& failure) {
    if (embedding.empty()) return job->mailbox.fail(failure ? failure : breakdown_);
    lacuna_result result = LACUNA_RESULT_INIT;
    result.prompt_tokens = request.inputs[index].size();
    job->post({.choice = index, .end = result, .embedding = std::move(embedding)});
    submit_next(job);
  };
  batcher_.submit_embedding(request.inputs[index], options, on_end);
}

}  // namespace lacuna
