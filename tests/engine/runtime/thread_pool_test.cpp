#include "engine/runtime/thread_pool.h"

#include <thread>

#include "tests/support/support.h"

namespace lacuna {
namespace {

TEST(ThreadPool, VisitsEachIndexOnceFromAlignedStarts) {
  for (const size_t threads : {1U, 2U, 8U}) {
    ThreadPool pool(threads);
    for (size_t count = 0; count < 600; ++count) {
      std::vector<int> visits(count);
      pool.for_ranges(count, 8, [&](size_t begin, size_t end, size_t thread) {
        for (size_t i = begin; i < end; ++i)
          visits[i] += begin % 8 == 0 && thread < threads ? 1 : 9;
      });
      ASSERT_EQ(visits, std::vector<int>(count, 1));
    }
  }
}

TEST(ThreadPool, ALimitKeepsTheOtherThreadsOutUntilItEnds) {
  ThreadPool pool(4);
  for (size_t round = 0; round < 200; ++round) {
    const size_t threads = round % 4 + 1;
    const ThreadPool::Limit limit(pool, threads);
    std::vector<size_t> takers(100, SIZE_MAX);
    pool.for_ranges(takers.size(), 1, [&](size_t begin, size_t end, size_t thread) {
      std::ranges::fill(std::span(takers).subspan(begin, end - begin), thread);
    });
    ASSERT_LT(std::ranges::max(takers), threads);
  }
  {
    const ThreadPool::Limit limit(pool, 2);
    pool.for_each(
        4, [](size_t /*index*/) { std::this_thread::sleep_for(std::chrono::milliseconds(5)); });
  }
  // This ends only if all four come back.
  std::atomic<size_t> present = 0;
  pool.for_each(4, [&](size_t /*index*/) {
    for (++present; present < 4;) std::this_thread::yield();
  });
}

TEST(ThreadPool, PassesOnAnExceptionAndWorksAgainAfterSleeping) {
  ThreadPool pool(3);
  EXPECT_EQ(error_of([&] {
              pool.for_each(100, [](size_t index) {
                if (index == 70) throw std::runtime_error("seventy");
              });
            }),
            "seventy");
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::atomic<size_t> sum = 0;
  pool.for_each(100, [&](size_t index) { sum += index; });
  EXPECT_EQ(sum, 4950U);
}

}  // namespace
}  // namespace lacuna
