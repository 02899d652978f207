#include "tests/kernels/tier_test.h"

namespace lacuna {
namespace {

class Recurrence : public TierTest {
 protected:
  static constexpr size_t kTokens = 40;

  /// The outputs of all the tokens, which go to the kernel `run` at a time.
  static std::vector<float> delta_outputs(const Kernels& tier, size_t key_dim, size_t value_dim,
                                          size_t run) {
    std::mt19937 random = seeded(3);
    std::vector<float> keys = random_floats((kTokens + 1) * key_dim, random);
    for (float& number : keys) number /= std::sqrt(static_cast<float>(2 * key_dim));
    const std::vector<float> numbers = random_floats(kTokens * value_dim, random);
    const GuardedBytes values(
        Bytes(reinterpret_cast<const uint8_t*>(numbers.data()), numbers.size() * sizeof(float)));
    const GuardedBytes outputs(numbers.size() * sizeof(float));
    const GuardedBytes state(delta_state_size(key_dim, value_dim) * sizeof(float));
    std::fill_n(state.floats(), delta_state_size(key_dim, value_dim), 0.0F);
    std::uniform_real_distribution<float> fraction;
    std::vector<DeltaStep> steps;
    for (size_t i = 0; i < kTokens; ++i) {
      steps.push_back({&keys[(i + 1) * key_dim], &keys[i * key_dim],
                       values.floats() + i * value_dim, fraction(random), fraction(random),
                       outputs.floats() + i * value_dim});
    }
    for (size_t i = 0; i < kTokens; i += run) {
      tier.delta_rule(state.floats(), key_dim, value_dim, &steps[i], std::min(run, kTokens - i));
    }
    return {outputs.floats(), outputs.floats() + numbers.size()};
  }

  static std::vector<float> convolved(const Kernels& tier, size_t channels, size_t taps) {
    std::mt19937 random = seeded(4);
    const size_t stride = channels + 3;
    const std::vector<float> weights = random_floats(taps * stride, random);
    std::vector<float> history = random_floats((taps - 1) * stride, random);
    std::vector<float> x = random_floats(kTokens * channels, random);
    for (size_t i = 0; i < kTokens; ++i) {
      tier.convolve({weights.data(), history.data(), taps, stride}, &x[i * channels], channels);
    }
    x.insert(x.end(), history.begin(), history.end());
    return x;
  }
};

TEST_P(Recurrence, TheDeltaRuleIsTheReferencesAndTheSameInAnyRuns) {
  for (const auto& [key_dim, value_dim] :
       {std::pair(1U, 1U), {12U, 10U}, {7U, 65U}, {128U, 128U}}) {
    const std::vector<float> whole = delta_outputs(kernels(), key_dim, value_dim, kTokens);
    EXPECT_LT(relative_error(whole, delta_outputs(reference(), key_dim, value_dim, 1)), 1e-5);
    for (const size_t run : {1U, 2U, 7U}) {
      EXPECT_TRUE(whole == delta_outputs(kernels(), key_dim, value_dim, run)) << run;
    }
  }
}

TEST_P(Recurrence, AConvolutionIsTheReferences) {
  for (const size_t channels : {1U, 37U, 256U}) {
    for (const size_t taps : {1U, 3U, 4U, 7U}) {
      EXPECT_LT(relative_error(convolved(kernels(), channels, taps),
                               convolved(reference(), channels, taps)),
                1e-5);
    }
  }
}

LACUNA_FOR_EACH_VECTOR_TIER(Recurrence);

}  // namespace
}  // namespace lacuna
