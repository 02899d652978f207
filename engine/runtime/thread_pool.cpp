#include "engine/runtime/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "formats/base/error.h"
#include "formats/base/os.h"
#include "formats/base/rounding.h"

namespace lacuna {
namespace {

constexpr size_t kOpen = 1;
constexpr int kJobShift = 1;

/// The default of 8 MiB would count against a small board's `ulimit`.
constexpr size_t kStackBytes = size_t{512} << 10;

/// Longer than the pause between two tokens; waking a sleeper takes some 50 microseconds.
constexpr std::chrono::microseconds kTimeBeforeSleep{1000};

/// Spins at first, then offers the core to others: there may be more threads than cores.
void wait_briefly(size_t attempt) {
  if (attempt >= 256) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

size_t checked_count(size_t threads) {
  if (threads > ThreadPool::kMaxThreads) {
    fail(ErrorKind::invalid_argument, "expected at most ", ThreadPool::kMaxThreads,
         " threads, found ", threads);
  }
  return threads != 0 ? threads : std::min(os::useful_threads(), ThreadPool::kMaxThreads);
}

}  // namespace

ThreadPool::ThreadPool(size_t threads)
    : shares_(checked_count(threads)), seats_(size()), forks_at_start_(os::fork_count()) {
  start_workers();
}

ThreadPool::~ThreadPool() {
  if (is_in_forked_child()) {
    // The condition variable's destructor would wait for the parent's sleepers.
    ::operator delete(dormitory_.release());
  } else {
    stop_workers();
  }
}

bool ThreadPool::is_in_forked_child() const { return os::fork_count() != forks_at_start_; }

void ThreadPool::start_workers() {
  workers_.reserve(size());
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, kStackBytes);
  const auto enter = [](void* address) -> void* {
    auto* pool = static_cast<ThreadPool*>(address);
    pool->serve(++pool->started_);
    return nullptr;
  };
  int status = 0;
  os::without_signals([&] {
    while (status == 0 && workers_.size() + 1 < size()) {
      pthread_t worker{};
      status = ::pthread_create(&worker, &attributes, enter, this);
      if (status == 0) workers_.push_back(worker);
    }
  });
  ::pthread_attr_destroy(&attributes);
  if (status != 0) {
    stop_workers();
    fail(ErrorKind::memory, "cannot start ", size(), " threads: ", system_message(status));
  }
}

void ThreadPool::stop_workers() {
  {
    const std::lock_guard lock(dormitory_->mutex);
    stopping_ = true;
  }
  dormitory_->wake.notify_all();
  dormitory_->recall.notify_all();
  for (const pthread_t worker : workers_) ::pthread_join(worker, nullptr);
}

void ThreadPool::run(const Job& job) {
  if (is_in_forked_child()) return job.call(job.context, 0, job.count, 0);
  if (on_duty_.load(std::memory_order_relaxed) != wanted_) apply_limit();
  job_ = job;
  const uint64_t grains = divide_up(job.count, job.grain);
  const auto start_of = [&](size_t thread) {
    return static_cast<size_t>(divide_up(grains * std::min(thread, wanted_), wanted_));
  };
  for (size_t thread = 0; thread < size(); ++thread) {
    shares_[thread].next.store(start_of(thread), std::memory_order_relaxed);
    shares_[thread].end = start_of(thread + 1);
  }
  gate_ += (size_t{1} << kJobShift) + kOpen;
  if (sleepers_ != 0) {
    const std::lock_guard lock(dormitory_->mutex);
    dormitory_->wake.notify_all();
  }
  work(0);
  gate_ -= kOpen;
  for (size_t thread = 1; thread < size(); ++thread) {
    for (size_t attempt = 0; seats_[thread].is_taken; ++attempt) wait_briefly(attempt);
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::apply_limit() {
  {
    const std::lock_guard lock(dormitory_->mutex);
    on_duty_ = wanted_;
  }
  dormitory_->recall.notify_all();
}

void ThreadPool::serve(size_t thread) {
  for (size_t last_job = 0;;) {
    size_t gate = await_job(last_job);
    if (stopping_) return;
    if (thread >= on_duty_) {
      std::unique_lock lock(dormitory_->mutex);
      dormitory_->recall.wait(lock, [&] { return thread < on_duty_ || stopping_; });
      continue;
    }
    if ((gate & kOpen) != 0) {
      // In this order, either `run` sees the seat taken, or this sees the gate closed.
      seats_[thread].is_taken = true;
      gate = gate_;
      if ((gate & kOpen) != 0 && thread < on_duty_) work(thread);
      seats_[thread].is_taken.store(false, std::memory_order_release);
    }
    last_job = gate >> kJobShift;
  }
}

size_t ThreadPool::await_job(size_t last_job) {
  size_t gate = 0;
  const auto has_news = [&] {
    gate = gate_;
    return gate >> kJobShift != last_job || stopping_;
  };
  const auto deadline = std::chrono::steady_clock::now() + kTimeBeforeSleep;
  for (size_t attempt = 1; !has_news(); ++attempt) {
    wait_briefly(attempt);
    if (attempt % 64 == 0 && std::chrono::steady_clock::now() > deadline) {
      std::unique_lock lock(dormitory_->mutex);
      ++sleepers_;
      dormitory_->wake.wait(lock, has_news);
      --sleepers_;
    }
  }
  return gate;
}

void ThreadPool::work(size_t thread) {
  try {
    for (size_t offset = 0; offset < size(); ++offset) {
      Share& share = shares_[(thread + offset) % size()];
      size_t next = share.next.load(std::memory_order_relaxed);
      while (next < share.end) {
        // Pieces shrink toward the end, so that all threads finish together.
        const size_t end = next + divide_up(share.end - next, 3);
        if (!share.next.compare_exchange_weak(next, end, std::memory_order_relaxed)) continue;
        job_.call(job_.context, next * job_.grain, std::min(end * job_.grain, job_.count), thread);
        next = share.next.load(std::memory_order_relaxed);
      }
    }
  } catch (...) {
    const std::lock_guard lock(dormitory_->mutex);
    failure_ = std::current_exception();
  }
}

}  // namespace lacuna
