#pragma once

#include "engine/runtime/memory_ledger.h"
#include "engine/runtime/thread_pool.h"
#include "engine/runtime/turns.h"

namespace lacuna {

/// What stands behind a runtime: the threads and the memory that any number of models may share.
struct Resources {
  /// 0 threads are as many as are useful, and 0 bytes follow what is free.
  explicit Resources(size_t threads, uint64_t memory = 0, size_t expected_models = 1)
      : pool(threads), ledger(memory), models(expected_models), has_counted_threads(threads != 0) {}

  ThreadPool pool;  ///< Only for whoever has the turn.
  Turns turns;
  MemoryLedger ledger;
  size_t models;  ///< A default context leaves room for about so many.
  bool has_counted_threads;
};

}  // namespace lacuna
