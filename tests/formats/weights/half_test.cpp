#include "formats/weights/half.h"

#include <gtest/gtest.h>

#include <cmath>

namespace lacuna {
namespace {

TEST(Fp16, EveryFiniteValueIsWhatIeeeSaysAndNarrowsBack) {
  for (uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const auto fraction = static_cast<float>((bits & 0x3FF) + (exponent == 0 ? 0 : 0x400));
    ASSERT_EQ(fp16_to_float(bits), std::ldexp(fraction, std::max(exponent, 1) - 25));
    ASSERT_EQ(float_to_fp16(-fp16_to_float(bits)), bits | 0x8000);
  }
}

TEST(Fp16, RoundsTiesToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float middle = (fp16_to_float(bits) + fp16_to_float(bits + 1)) / 2;
    ASSERT_EQ(float_to_fp16(middle), bits + bits % 2);
  }
  EXPECT_EQ(float_to_fp16(65520), 0x7C00);
  EXPECT_TRUE(std::isnan(fp16_to_float(float_to_fp16(NAN))));
}

TEST(Bf16, RoundsTiesToEven) {
  EXPECT_EQ(bf16_to_float(float_to_bf16(257)), 256);
  EXPECT_EQ(bf16_to_float(float_to_bf16(259)), 260);
  EXPECT_TRUE(std::isnan(bf16_to_float(float_to_bf16(NAN))));
}

}  // namespace
}  // namespace lacuna
