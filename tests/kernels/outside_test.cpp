// Every tier against PyTorch. The other tests hold the vector tiers to the scalar reference, so
// this is what holds the reference.
#include "formats/base/json_field.h"
#include "formats/weights/encoding.h"
#include "tests/kernels/test_cache.h"
#include "tests/kernels/tier_test.h"

namespace lacuna {
namespace {

class PyTorch : public TierTest {
 protected:
  [[nodiscard]] std::vector<float> numbers(const char* name) const {
    std::vector<float> result;
    for (const JsonField& item : JsonField(cases_)[name].items()) {
      result.push_back(static_cast<float>(item.number()));
    }
    return result;
  }

  const Json cases_ = Json::parse_file(source_path("tests/fixtures/kernels.json"));
  std::vector<float> x_ = numbers("x");
  const std::vector<float> other_ = numbers("other");
  const size_t size_ = x_.size();
};

TEST_P(PyTorch, RmsNorm) {
  kernels().rms_norm(x_.data(), other_.data(), 0.25F, size_, x_.data());
  EXPECT_LT(relative_error(x_, numbers("rms_norm")), 1e-6);
}

TEST_P(PyTorch, Rotate) {
  kernels().rotate(x_.data(), other_.data(), &other_[size_ / 2], size_ / 2);
  EXPECT_EQ(x_, numbers("rotate"));
}

TEST_P(PyTorch, Swiglu) {
  kernels().activate(Activation::silu, x_.data(), other_.data(), size_);
  EXPECT_LT(relative_error(x_, numbers("swiglu")), 1e-5);
}

TEST_P(PyTorch, Add) {
  kernels().add(x_.data(), other_.data(), size_);
  EXPECT_EQ(x_, numbers("add"));
}

TEST_P(PyTorch, Product) {
  const std::vector<float> weights = numbers("weights");
  std::vector<float> output(weights.size() / size_);
  const Tensor tensor =
      view_tensor({}, output.size(), size_, reinterpret_cast<const uint8_t*>(weights.data()));
  kernels().multiply_rows({&tensor, x_.data(), nullptr, 1, output.data(), output.size()}, 0,
                          output.size());
  EXPECT_EQ(output, numbers("product"));
}

TEST_P(PyTorch, Attention) {
  const std::vector<float> keys = numbers("keys");
  const std::vector<float> values = numbers("values");
  const size_t positions = keys.size() / size_;
  for (const auto& [type, tolerance] : {std::pair(KvType::fp16, 1e-5), {KvType::int8, 0.02}}) {
    const TestCache cache(kernels(), {type, size_}, keys, values);
    EXPECT_LT(
        relative_error(cache.attend({{x_.data(), 2, positions}}), numbers("attention_from_2")),
        tolerance);
  }
}

LACUNA_FOR_EACH_TIER(PyTorch);

}  // namespace
}  // namespace lacuna
