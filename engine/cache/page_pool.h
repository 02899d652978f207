#pragma once

#include <functional>
#include <list>
#include <memory>

#include "formats/base/pages.h"

namespace lacuna {

/// Memory that sequences may share. Whoever is not its only owner must not write to it.
using Page = std::shared_ptr<uint8_t>;

inline bool is_shared(const Page& page) { return page.use_count() > 1; }

/// Where all the sequences of a model get their KV cache and their recurrent states, as they fill.
/// It counts what they hold; to stay within a budget is the scheduler's job. It must outlive its
/// pages, and both belong to one thread at a time.
class PagePool {
 public:
  PagePool() = default;
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;

  /// When the system refuses a page, this is called, and the system is asked once more.
  void on_refusal(std::function<void()> free_memory) { free_memory_ = std::move(free_memory); }

  /// It may hold anything, another text's numbers too. Throws if the system has no more memory.
  Page take(size_t bytes);
  /// Unless it is its owner's alone, `page` becomes a new one, which may start as its copy.
  void make_own(Page& page, size_t bytes, bool keeps_contents);

  /// Gives back spare pages, as far as the pool would hold more than that.
  void shrink_to(uint64_t bytes);

  [[nodiscard]] uint64_t used_bytes() const { return used_bytes_; }

 private:
  std::function<void()> free_memory_ = [] {};
  std::list<Pages> used_;
  std::list<Pages> spare_;  ///< To use one again saves its page faults.
  uint64_t used_bytes_ = 0;
};

}  // namespace lacuna
