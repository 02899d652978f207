#include "engine/runtime/autotuner.h"

#include <map>

#include "tests/support/support.h"

namespace lacuna {
namespace {

/// Gives how often each setting ran. Every seventh run is held up.
std::map<size_t, int> run_tuner(Autotuner& tuner, const std::map<size_t, double>& costs, int runs) {
  std::map<size_t, int> counts;
  for (int run = 0; run < runs; ++run) {
    ++counts[tuner.next()];
    tuner.note(costs.at(tuner.next()) * (run % 7 == 0 ? 50 : 1));
  }
  return counts;
}

TEST(Autotuner, FindsTheFastestAndSeldomRunsTheOthers) {
  Autotuner tuner({4, 3, 2}, 5);
  EXPECT_GT(run_tuner(tuner, {{4, 1.25}, {3, 1.1}, {2, 1}}, 2000)[2], 1950);
  EXPECT_EQ(tuner.best(), 2U);
  run_tuner(tuner, {{4, 1}, {3, 1.3}, {2, 2}}, 1000);
  EXPECT_EQ(tuner.best(), 4U);
}

TEST(Autotuner, IsNotMisledByAColdStart) {
  Autotuner tuner({4, 2}, 31);
  run_tuner(tuner, {{4, 20}, {2, 20}}, 32);
  run_tuner(tuner, {{4, 1.3}, {2, 1}}, 30);
  EXPECT_EQ(tuner.best(), 2U);
}

TEST(Autotuner, PrefersTheFirstOfNearlyEqualSettings) {
  Autotuner tuner({4, 2}, 5);
  run_tuner(tuner, {{4, 1}, {2, 0.99}}, 100);
  EXPECT_EQ(tuner.best(), 4U);
}

}  // namespace
}  // namespace lacuna
