#include "tests/kernels/tier_test.h"

namespace lacuna {
namespace {

class Elementwise : public TierTest {
 protected:
  /// `apply(kernels, x, other, size)` changes x.
  template <class Apply>
  void expect_like_reference(float scale, const Apply& apply) {
    for (const size_t size : {2U, 6U, 80U, 172U, 576U}) {
      std::vector<float> want = random_floats(size, random_);
      for (float& number : want) number *= scale;
      const std::vector<float> other = random_floats(size, random_);
      const GuardedBytes got(size * sizeof(float));
      std::ranges::copy(want, got.floats());
      apply(kernels(), got.floats(), other.data(), size);
      apply(reference(), want.data(), other.data(), size);
      EXPECT_LT(relative_error({got.floats(), size}, want), 1e-5) << size;
    }
  }
};

TEST_P(Elementwise, RmsNorm) {
  expect_like_reference(0.01F, [](const Kernels& tier, float* x, const float* other, size_t size) {
    tier.rms_norm(x, other, 1e-4F, size, x);
  });
}

TEST_P(Elementwise, RmsNormWithoutWeights) {
  expect_like_reference(5, [](const Kernels& tier, float* x, const float*, size_t size) {
    tier.rms_norm(x, nullptr, 1e-4F, size, x);
  });
}

TEST_P(Elementwise, Rotate) {
  expect_like_reference(1, [](const Kernels& tier, float* x, const float* other, size_t size) {
    tier.rotate(x, other, other + size / 2, size / 2);
  });
}

TEST_P(Elementwise, EveryActivationOverAWideRange) {
  for (const Activation activation :
       {Activation::identity, Activation::sigmoid, Activation::silu, Activation::gelu_tanh}) {
    for (const auto& [scale, has_up] : {std::pair(1.0F, true), {300.0F, true}, {3.0F, false}}) {
      expect_like_reference(scale, [&, is_gated = has_up](const Kernels& tier, float* x,
                                                          const float* up, size_t size) {
        x[0] = 1;
        tier.activate(activation, x, is_gated ? up : nullptr, size);
      });
    }
  }
}

TEST_P(Elementwise, SoftCap) {
  for (const float scale : {1.0F, 30.0F, 1e6F}) {
    expect_like_reference(scale, [](const Kernels& tier, float* x, const float*, size_t size) {
      tier.soft_cap(x, 30, size);
    });
  }
}

TEST_P(Elementwise, Add) {
  expect_like_reference(1, [](const Kernels& tier, float* x, const float* other, size_t size) {
    tier.add(x, other, size);
  });
}

class WholeArrays : public TierTest {};

TEST_P(WholeArrays, FindsANumberThatIsNotFinite) {
  std::vector<float> numbers(37, 3e38F);
  EXPECT_TRUE(kernels().are_finite(numbers.data(), numbers.size()));
  for (float& number : numbers) {
    for (const float bad : {NAN, -INFINITY}) {
      number = bad;
      EXPECT_FALSE(kernels().are_finite(numbers.data(), numbers.size()));
    }
    number = 0;
  }
}

TEST_P(WholeArrays, ASoftCapHidesNoOverflow) {
  for (float number : {NAN, INFINITY, -INFINITY}) {
    kernels().soft_cap(&number, 30, 1);
    EXPECT_FALSE(std::isfinite(number));
  }
}

TEST_P(WholeArrays, TheMemoryBenchmarkReadsEveryWord) {
  const std::vector<float> numbers = random_floats(8192, random_);
  const auto* bytes = reinterpret_cast<const uint8_t*>(numbers.data());
  uint32_t expected = 0;
  for (const float number : numbers) expected ^= std::bit_cast<uint32_t>(number);
  for (const size_t streams : {1U, 2U, 4U, 8U}) {
    EXPECT_EQ(kernels().read_memory(bytes, 32768, streams, Fetching::interleaved), expected);
  }
}

TEST_P(WholeArrays, ThePeakBenchmarkCountsEveryMultiplyAdd) {
  const uint64_t round = kernels().repeat_dots(1);
  EXPECT_GE(round, 8U);
  EXPECT_EQ(kernels().repeat_dots(70'000), 70'000 * round);
}

LACUNA_FOR_EACH_VECTOR_TIER(Elementwise);
LACUNA_FOR_EACH_TIER(WholeArrays);

}  // namespace
}  // namespace lacuna
