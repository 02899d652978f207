// Apple's chips sort their cores into levels, the fastest first.
#pragma once

#include <span>
#include <string>

namespace lacuna::os {

struct CoreLevel {
  std::string name;  ///< Such as "Super", "Performance" or "Efficiency".
  size_t cores;
};

/// Every step ends at a barrier, where efficiency cores would lag. 0 if there are no levels.
inline size_t count_fast_cores(std::span<const CoreLevel> levels) {
  size_t count = 0;
  for (const CoreLevel& level : levels) {
    // A level without a name may be a slow one.
    const bool is_fast = !level.name.empty() && level.name != "Efficiency";
    if (is_fast || &level == levels.data()) count += level.cores;
  }
  return count;
}

}  // namespace lacuna::os
