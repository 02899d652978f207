#include "formats/base/pages.h"

#include <utility>

#include "formats/base/error.h"
#include "formats/base/os.h"

namespace lacuna {

Pages::Pages(Pages&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Pages::~Pages() {
  if (data_ != nullptr) os::free_pages(data_, size_);
}

Pages Pages::allocate(uint64_t size, std::string_view purpose) {
  if (size == 0) return {};
  void* address =
      std::in_range<ptrdiff_t>(size) ? os::allocate_pages(static_cast<size_t>(size)) : nullptr;
  if (address == nullptr) {
    fail(ErrorKind::memory, "not enough memory for ", purpose, " (",
         size_text(static_cast<double>(size)), ")");
  }
  return {address, static_cast<size_t>(size)};
}

}  // namespace lacuna
