#pragma once

#include <span>
#include <vector>

#include "formats/base/pages.h"

namespace lacuna {

/// Owns the large arrays of some objects. They are zeroed, and cost nothing until they are touched.
///
/// To learn what an object would need, construct it in an arena that only measures. So a
/// constructor may take memory, but must not touch it.
class Arena {
 public:
  enum class Mode { allocate, measure };

  explicit Arena(Mode mode = Mode::allocate) : mode_(mode) {}

  /// `purpose` is for the error message.
  template <class T>
  T* take(uint64_t count, std::string_view purpose = "activations") {
    static_assert(std::is_trivial_v<T>);
    bytes_ += count * sizeof(T);
    if (mode_ == Mode::measure) return nullptr;
    return pages_.emplace_back(Pages::allocate(count * sizeof(T), purpose)).template as<T>();
  }

  [[nodiscard]] uint64_t bytes() const { return bytes_; }

 private:
  Mode mode_;
  uint64_t bytes_ = 0;
  std::vector<Pages> pages_;
};

}  // namespace lacuna
