#include "kernels/tiers.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "formats/base/error.h"
#include "formats/base/os.h"
#include "kernels/tier_tables.h"

namespace lacuna {
namespace {

#if defined(__x86_64__)
bool has_f16c() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}
#endif

/// Each check covers the flags that kernels/meson.build gives the tier.
std::vector<Tier> detect_tiers() {
  std::vector<Tier> tiers{{"portable", &portable::kKernels}};
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("ssse3")) return tiers;
  tiers.push_back({"ssse3", &ssse3::kKernels});
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") && has_f16c())) {
    return tiers;
  }
  tiers.push_back({"avx2", &avx2::kKernels});
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512vnni")) {
    tiers.push_back({"avx512", &avx512::kKernels});
  }
#elif defined(__aarch64__)
  tiers.push_back({"neon", &neon::kKernels});
  if (os::arm_features().dot_product) tiers.push_back({"neon-dotprod", &neon_dotprod::kKernels});
#elif defined(__arm__)
  if (os::arm_features().neon) tiers.push_back({"neon", &neon::kKernels});
#endif
  return tiers;
}

}  // namespace

const std::vector<Tier>& available_tiers() {
  static const std::vector<Tier> tiers = detect_tiers();
  return tiers;
}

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
