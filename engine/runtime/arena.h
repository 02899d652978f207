#pragma once

#include "formats/base/pages.h"

namespace lacuna {

/// Rows of floats in memory that costs nothing until it is touched.
class Buffer {
 public:
  Buffer(size_t rows, size_t width)
      : pages_(Pages::allocate(uint64_t{rows} * width * sizeof(float), "activations")),
        width_(width) {}

  [[nodiscard]] float* row(size_t index) const { return pages_.as<float>() + index * width_; }
  [[nodiscard]] size_t width() const { return width_; }

 private:
  Pages pages_;
  size_t width_;
};

}  // namespace lacuna
