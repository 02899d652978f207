#pragma once

#include <string_view>

#include "formats/base/bytes.h"

namespace lacuna {

/// Owns a memory mapping.
class Pages {
 public:
  Pages() = default;
  Pages(void* address, size_t size) : data_(static_cast<uint8_t*>(address)), size_(size) {}
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  /// Zeroed memory that costs nothing until it is touched. `purpose` is for the error message.
  static Pages allocate(uint64_t size, std::string_view purpose);

  [[nodiscard]] uint8_t* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }

  template <class T>
  [[nodiscard]] T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  uint8_t* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace lacuna
