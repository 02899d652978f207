#include <iterator>
#include <set>
#include <sstream>

#include "tests/kernels/tier_test.h"

namespace lacuna {
namespace {

/// By what the Linux kernel says of this CPU. Empty if it says nothing, as under an emulator.
std::string tier_by_cpuinfo() {
#if defined(__x86_64__)
  constexpr const char* kLine = "\nflags";
  const std::vector<std::pair<std::string, std::set<std::string>>> ladder{
      {"ssse3", {"ssse3"}},
      {"avx2", {"avx2", "fma", "f16c", "bmi1", "bmi2"}},
      {"avx-vnni", {"avx2", "avx_vnni"}},
      {"avx512", {"avx512f", "avx512vl", "avx512dq", "avx512bw", "avx512cd", "avx512_vnni"}}};
#else
  constexpr const char* kLine = "\nFeatures";
  using Ladder = std::vector<std::pair<std::string, std::set<std::string>>>;
  const Ladder ladder = sizeof(void*) == 8 ? Ladder{{"neon", {"asimd"}},
                                                    {"neon-dotprod", {"asimddp"}},
                                                    {"neon-i8mm", {"asimddp", "i8mm"}}}
                                           : Ladder{{"neon", {"neon", "vfpv4"}}};
#endif
  const std::string text = read_bytes("/proc/cpuinfo");
  const size_t start = text.find(kLine);
  if (start == std::string::npos) return "";
  std::istringstream line(text.substr(start, text.find('\n', start + 1) - start));
  const std::set<std::string> flags(std::istream_iterator<std::string>{line}, {});
  std::string best = "portable";
  for (const auto& [tier, needed] : ladder) {
    if (std::ranges::includes(flags, needed)) best = tier;
  }
  return best;
}

TEST(Tiers, TheChosenOneIsTheOneThatThisCpuShouldGet) {
  const char* given = std::getenv("LACUNA_EXPECTED_ISA");
  const std::string expected = given != nullptr ? given : tier_by_cpuinfo();
  if (expected.empty()) GTEST_SKIP() << "needs /proc/cpuinfo, or LACUNA_EXPECTED_ISA";
  EXPECT_EQ(choose_tier().name, expected);
}

TEST(Tiers, AnUnknownOneIsRefusedWithTheChoices) {
  EXPECT_THAT(error_of([] { choose_tier("mmx"); }), HasSubstr("choose from portable"));
}

}  // namespace
}  // namespace lacuna
