#pragma once

#include <string_view>

namespace lacuna {

/// Whether this CPU and its operating system have a feature, by the name that the compiler gives
/// it.
bool cpu_has(std::string_view feature);

/// Whether half of its vector pipes can add but not multiply, as in AMD's cores.
bool cpu_prefers_additions();

}  // namespace lacuna
