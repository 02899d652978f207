#pragma once

#include <cstddef>
#include <mutex>

namespace lacuna {

/// The memory that all bodies, grammars and replies may take together.
class MemoryBudget {
 public:
  explicit MemoryBudget(size_t bytes) : capacity_(bytes) {}

  [[nodiscard]] size_t capacity() const { return capacity_; }

  /// One request's share, which goes back with it. The budget must outlive this.
  class Lease {
   public:
    explicit Lease(MemoryBudget& budget) : budget_(budget) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    /// Grows to at least that size, or throws ApiError.
    void cover(size_t bytes);

   private:
    MemoryBudget& budget_;
    size_t bytes_ = 0;
  };

 private:
  size_t capacity_;
  std::mutex mutex_;
  size_t used_ = 0;
};

}  // namespace lacuna
