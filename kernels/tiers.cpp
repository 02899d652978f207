#include "kernels/tiers.h"

#include <algorithm>

#include "formats/base/error.h"
#include "kernels/cpu_features.h"
#include "kernels/tier_list.h"  // Written by meson.build.

namespace lacuna {

#define LACUNA_DECLARE_TIER(space, ...) \
  namespace space {                     \
  extern const Kernels kKernels;        \
  }
LACUNA_BUILT_TIERS(LACUNA_DECLARE_TIER)

const std::vector<Tier>& available_tiers() {
  static const std::vector<Tier> tiers = [] {
    std::vector<Tier> found;
    const auto offer = [&found](Tier tier, std::initializer_list<std::string_view> features) {
      if (std::ranges::all_of(features, cpu_has)) found.push_back(tier);
    };
    offer({"portable", &portable::kKernels}, {});
#define LACUNA_OFFER_TIER(space, name, ...) offer({name, &space::kKernels}, {__VA_ARGS__});
    LACUNA_BUILT_TIERS(LACUNA_OFFER_TIER)
    return found;
  }();
  return tiers;
}

std::vector<std::string> all_tier_names() { return {"portable", LACUNA_TIER_NAMES}; }

Tier choose_tier(std::string_view name) {
  if (name.empty() || name == "auto") return available_tiers().back();
  std::string names;
  for (const Tier& tier : available_tiers()) {
    if (name == tier.name) return tier;
    names += concat(names.empty() ? "" : ", ", tier.name);
  }
  fail(ErrorKind::unsupported, "this CPU cannot run the tier ", quote(name), "; choose from ",
       names);
}

}  // namespace lacuna
