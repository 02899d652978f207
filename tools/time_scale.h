#pragma once

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "formats/base/error.h"

namespace lacuna {

/// A time limit or a pause of the program, times LACUNA_TIME_SCALE. Tests set that, so that they
/// need not sleep through the real ones.
inline std::chrono::milliseconds scaled(std::chrono::milliseconds time) {
  static const double scale = [] {
    const char* given = std::getenv("LACUNA_TIME_SCALE");
    return std::clamp(number_of(given == nullptr ? "" : given).value_or(1), 0.01, 100.0);
  }();
  return std::chrono::duration_cast<std::chrono::milliseconds>(time * scale);
}

}  // namespace lacuna
