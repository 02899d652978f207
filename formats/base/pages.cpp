#include "formats/base/pages.h"

#include <sys/mman.h>

#include <utility>

#include "formats/base/error.h"

namespace lacuna {

Pages::Pages(Pages&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Pages::~Pages() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

Pages Pages::allocate(uint64_t size, std::string_view purpose) {
  if (size == 0) return {};
  void* address = MAP_FAILED;
  if (std::in_range<ptrdiff_t>(size)) {
    address = ::mmap(nullptr, static_cast<size_t>(size), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }
  if (address == MAP_FAILED) {
    fail(ErrorKind::memory, "not enough memory for ", purpose, " (",
         size_text(static_cast<double>(size)), ")");
  }
  return {address, static_cast<size_t>(size)};
}

}  // namespace lacuna
