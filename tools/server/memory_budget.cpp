#include "tools/server/memory_budget.h"

#include "formats/base/error.h"
#include "tools/server/api_error.h"

namespace lacuna {
namespace {

/// Never refused. The limit on connections bounds their sum.
constexpr size_t kUncountedBytes = size_t{64} << 10;
/// Larger leases leave a quarter of the budget to those up to this size.
constexpr size_t kUsualBytes = size_t{2} << 20;

}  // namespace

MemoryBudget::Lease::~Lease() {
  const std::lock_guard lock(budget_.mutex_);
  budget_.used_ -= bytes_;
}

void MemoryBudget::Lease::cover(size_t bytes) {
  if (bytes <= kUncountedBytes) return;
  const size_t limit = bytes <= kUsualBytes ? budget_.capacity_ : budget_.capacity_ / 4 * 3;
  const std::lock_guard lock(budget_.mutex_);
  if (bytes <= bytes_) return;
  if (bytes > limit || budget_.used_ - bytes_ > limit - bytes) {
    throw ApiError(
        503,
        concat("the request needs ", size_text(static_cast<double>(bytes)),
               " of memory, and the server has ", size_text(static_cast<double>(limit)),
               bytes > limit ? " for one; ask for less" : " for all of its requests; try again"));
  }
  budget_.used_ += bytes - bytes_;
  bytes_ = bytes;
}

}  // namespace lacuna
