#pragma once

#include <functional>

#include "engine/runtime/resources.h"
#include "formats/base/error.h"
#include "kernels/cpu_features.h"
#include "kernels/tiers.h"

namespace lacuna {

/// What a computation runs on: one tier's kernels, and some threads.
struct Backend {
  /// An empty `isa` is the fastest tier, and 0 threads are as many as are useful.
  Backend(std::string_view isa, size_t threads, size_t threads_to_decode = 0)
      : Backend(isa, std::make_shared<Resources>(threads), threads_to_decode) {}
  Backend(std::string_view isa, std::shared_ptr<Resources> shared, size_t threads_to_decode)
      : tier(choose_tier(isa)), runtime(std::move(shared)), decode_threads(threads_to_decode) {
    if (decode_threads > pool.size()) {
      fail(ErrorKind::invalid_argument, "`decode_threads` is ", decode_threads,
           ", but must not be over `threads`, which is ", pool.size());
    }
  }

  Tier tier;
  const Kernels& kernels = *tier.kernels;
  std::shared_ptr<Resources> runtime;
  Turns::Taker turn{runtime->turns};
  ThreadPool& pool = runtime->pool;  ///< If others may share it, lock `turn` first.
  size_t decode_threads;             ///< For a pass of one token. 0 is as many as prove fastest.
  Fetching fetching = Fetching::in_order;
  bool prefers_additions = cpu_prefers_additions();
  /// Those of all the projections so far, as if they were dense.
  uint64_t multiply_adds = 0;

  /// For compression. While it lives, it sees each input of a matmul, [tokens][cols], with the name
  /// of the first tensor that the input meets. It may throw, to end the pass there.
  class Tap {
   public:
    using See = std::function<void(const std::string& tensor, const float* input, size_t tokens)>;
    Tap(Backend& backend, See see) : backend_(backend) { backend.tap = std::move(see); }
    Tap(const Tap&) = delete;
    Tap& operator=(const Tap&) = delete;
    ~Tap() { backend_.tap = nullptr; }

   private:
    Backend& backend_;
  };
  Tap::See tap = nullptr;
};

}  // namespace lacuna
