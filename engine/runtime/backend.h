#pragma once

#include <functional>

#include "engine/runtime/thread_pool.h"
#include "kernels/tiers.h"

namespace lacuna {

/// What a computation runs on: one tier's kernels, and some threads.
struct Backend {
  /// An empty `isa` is the fastest tier, and 0 threads are as many as are useful.
  Backend(std::string_view isa, size_t threads) : tier(choose_tier(isa)), pool(threads) {}

  Tier tier;
  const Kernels& kernels = *tier.kernels;
  ThreadPool pool;
  /// For compression: sees each input, [tokens][cols], with the first of the weights that it meets.
  std::function<void(const Tensor& weights, const float* input, size_t tokens)> watcher = nullptr;
};

}  // namespace lacuna
