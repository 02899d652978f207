#include "kernels/cpu_features.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <utility>

#include "formats/base/os.h"

namespace lacuna {

bool cpu_has(std::string_view feature) {
#if defined(__x86_64__)
  __builtin_cpu_init();
  // The builtin takes only literals, and Clang 14's knows neither F16C nor AVX-VNNI.
  unsigned unused = 0;
  unsigned basic = 0;
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  unsigned extended = 0;
  __get_cpuid_count(7, 1, &extended, &unused, &unused, &unused);
#define LACUNA_FEATURE(name) \
  { name, __builtin_cpu_supports(name) }
  const std::pair<std::string_view, bool> features[] = {LACUNA_FEATURE("ssse3"),
                                                        LACUNA_FEATURE("avx2"),
                                                        LACUNA_FEATURE("fma"),
                                                        LACUNA_FEATURE("bmi"),
                                                        LACUNA_FEATURE("bmi2"),
                                                        LACUNA_FEATURE("avx512f"),
                                                        LACUNA_FEATURE("avx512vl"),
                                                        LACUNA_FEATURE("avx512dq"),
                                                        LACUNA_FEATURE("avx512bw"),
                                                        LACUNA_FEATURE("avx512cd"),
                                                        LACUNA_FEATURE("avx512vnni"),
                                                        {"f16c", (basic & bit_F16C) != 0},
                                                        {"avxvnni", (extended & bit_AVXVNNI) != 0}};
#undef LACUNA_FEATURE
#else
  const os::ArmFeatures arm = os::arm_features();
  const std::pair<std::string_view, bool> features[] = {
      {"neon-vfpv4", arm.neon}, {"dotprod", arm.dot_product}, {"i8mm", arm.int8_matrices}};
#endif
  return std::ranges::count(features, std::pair(feature, true)) != 0;
}

bool cpu_prefers_additions() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

}  // namespace lacuna
