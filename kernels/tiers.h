#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernels/kernels.h"

namespace lacuna {

struct Tier {
  const char* name;
  const Kernels* kernels;
};

/// The tiers that this CPU runs, from `portable`, the scalar reference, to the fastest.
const std::vector<Tier>& available_tiers();

/// Those of other CPUs too.
std::vector<std::string> all_tier_names();

/// The fastest tier for an empty name or "auto". Throws for one that does not run here.
Tier choose_tier(std::string_view name = {});

}  // namespace lacuna
