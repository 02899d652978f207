#pragma once

#include <string_view>

namespace lacuna {

/// Whether this CPU and its operating system have a feature, by the name that the compiler gives
/// it.
bool cpu_has(std::string_view feature);

}  // namespace lacuna
