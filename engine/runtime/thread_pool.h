#pragma once

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <vector>

namespace lacuna {

/// Persistent threads for short jobs that follow each other closely. The caller is thread 0.
///
/// Each thread starts on a share of its own and then helps with the others'. A job never waits
/// for a thread that has not joined it, so slow or descheduled threads cost little.
/// A forked child has none of the workers, so there the caller does all the work.
class ThreadPool {
 public:
  static constexpr size_t kMaxThreads = 256;

  /// While this lives, jobs take only the first so many threads, and the others sleep.
  class Limit {
   public:
    Limit(ThreadPool& pool, size_t threads) : pool_(pool) { pool.wanted_ = threads; }
    Limit(const Limit&) = delete;
    Limit& operator=(const Limit&) = delete;
    ~Limit() { pool_.wanted_ = pool_.size(); }

   private:
    ThreadPool& pool_;
  };

  /// 0 threads means as many as are useful here.
  explicit ThreadPool(size_t threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] size_t size() const { return shares_.size(); }

  /// Calls `body(begin, end, thread)` on ranges that cover [0, count) and start at multiples of
  /// `grain`. Rethrows an exception of `body`, once all threads have left it.
  template <class Body>
  void for_ranges(size_t count, size_t grain, const Body& body) {
    if (count == 0) return;
    if (count <= grain || wanted_ == 1) return body(size_t{0}, count, size_t{0});
    run({[](const void* context, size_t begin, size_t end, size_t thread) {
           (*static_cast<const Body*>(context))(begin, end, thread);
         },
         &body, count, grain});
  }

  /// Calls `body(index)` for each index in [0, count).
  template <class Body>
  void for_each(size_t count, const Body& body) {
    for_ranges(count, 1, [&body](size_t begin, size_t end, size_t /*thread*/) {
      for (size_t index = begin; index < end; ++index) body(index);
    });
  }

 private:
  struct Job {
    void (*call)(const void* context, size_t begin, size_t end, size_t thread);
    const void* context;
    size_t count;
    size_t grain;
  };

  /// In grains.
  struct alignas(128) Share {
    std::atomic<size_t> next = 0;
    size_t end = 0;
  };

  /// Whether a worker is in a job. One counter for all would halve the speed of 16 threads.
  struct alignas(128) Seat {
    std::atomic<bool> is_taken = false;
  };

  struct Dormitory {
    std::mutex mutex;
    std::condition_variable wake;
    std::condition_variable recall;  ///< For those beyond the limit, whom no job wakes.
  };

  [[nodiscard]] bool is_in_forked_child() const;
  void start_workers();
  void stop_workers();
  void run(const Job& job);
  void apply_limit();
  void serve(size_t thread);
  size_t await_job(size_t last_job);
  void work(size_t thread);

  /// The job's number, and whether it may still be joined. The number may wrap around. ARMv6 has no
  /// atomics of 64 bits.
  alignas(128) std::atomic<size_t> gate_ = 0;
  Job job_{};
  std::vector<Share> shares_;
  std::vector<Seat> seats_;
  size_t wanted_ = size();
  /// It follows `wanted_` only when a job starts, so the pause between two limits wakes nobody.
  std::atomic<size_t> on_duty_ = size();

  alignas(128) std::atomic<size_t> sleepers_ = 0;
  std::atomic<size_t> started_ = 0;
  std::atomic<bool> stopping_ = false;
  std::unique_ptr<Dormitory> dormitory_ = std::make_unique<Dormitory>();
  unsigned forks_at_start_;
  std::exception_ptr failure_;
  std::vector<pthread_t> workers_;
};

}  // namespace lacuna
