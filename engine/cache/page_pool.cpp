#include "engine/cache/page_pool.h"

#include <algorithm>

#include "formats/base/error.h"
#include "formats/base/os.h"

namespace lacuna {

Page PagePool::take(size_t bytes) {
  auto page = std::ranges::find(spare_, bytes, &Pages::size);
  if (page == spare_.end()) {
    spare_.clear();  // So the pool never holds more than was once in use.
    const auto allocate = [&] {
      page = spare_.insert(spare_.end(), Pages::allocate(bytes, "the KV cache"));
    };
    unless_out_of_memory(allocate, [&] {
      free_memory_();
      allocate();
    });
    os::prefer_huge_pages(page->data(), bytes);
  }
  used_.splice(used_.end(), spare_, page);
  used_bytes_ += bytes;
  return {page->data(), [this, page](uint8_t* /*data*/) {
            used_bytes_ -= page->size();
            spare_.splice(spare_.begin(), used_, page);
          }};
}

void PagePool::shrink_to(uint64_t bytes) {
  uint64_t held = used_bytes_;
  spare_.remove_if([&](const Pages& page) { return (held += page.size()) > bytes; });
}

void PagePool::make_own(Page& page, size_t bytes, bool keeps_contents) {
  if (page && !is_shared(page)) return;
  Page own = take(bytes);
  if (page && keeps_contents) std::copy_n(page.get(), bytes, own.get());
  page = std::move(own);
}

}  // namespace lacuna
