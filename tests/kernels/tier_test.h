#pragma once

#include <algorithm>

#include "kernels/tiers.h"
#include "tests/support/support.h"

namespace lacuna {

/// Runs for each tier of this CPU.
class TierTest : public testing::TestWithParam<Tier> {
 protected:
  static const Kernels& kernels() { return *GetParam().kernels; }
  static const Kernels& reference() { return portable::kKernels; }

  std::mt19937 random_ = seeded(7);
};

inline std::ostream& operator<<(std::ostream& stream, const Tier& tier) {
  return stream << tier.name;
}

inline std::string tier_name(const testing::TestParamInfo<Tier>& tier) {
  std::string name = tier.param.name;
  std::erase(name, '-');
  return name;
}

#define LACUNA_FOR_EACH_TIER(Suite) \
  INSTANTIATE_TEST_SUITE_P(Tiers, Suite, testing::ValuesIn(available_tiers()), tier_name)

/// For comparisons with the reference, which would prove nothing of the reference itself.
#define LACUNA_FOR_EACH_VECTOR_TIER(Suite)                                                     \
  GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Suite);                                        \
  INSTANTIATE_TEST_SUITE_P(                                                                    \
      Tiers, Suite, testing::ValuesIn(available_tiers().begin() + 1, available_tiers().end()), \
      tier_name)

}  // namespace lacuna
