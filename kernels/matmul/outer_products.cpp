#include "kernels/unpack/unpack.h"

namespace lacuna::LACUNA_TIER {
namespace {

constexpr size_t kSumRows = kRegisters / 4;
constexpr size_t kSumVectors = 2;
static_assert(kOuterSize % kSumRows == 0 && kOuterSize % (kSumVectors * kLanes) == 0);

HWY_INLINE void add_outer_patch(const OuterProducts& work, size_t row, size_t col) {
  const Floats d;
  FloatVector sums[kSumRows][kSumVectors];
  const auto for_each_sum = [&](const auto& body) LACUNA_INLINE_LAMBDA {
    unroll<kSumRows * kSumVectors>([&]<size_t kSum>() LACUNA_INLINE_LAMBDA {
      body(kSum / kSumVectors, kSum % kSumVectors * kLanes,
           sums[kSum / kSumVectors][kSum % kSumVectors]);
    });
  };
  const float* left = work.left + row;
  const float* right = work.right + col;
  for_each_sum([&](size_t /*down*/, size_t /*across*/, FloatVector& sum) { sum = hn::Zero(d); });
  for (size_t i = 0; i < work.count; ++i, left += kOuterSize, right += kOuterSize) {
    for_each_sum([&](size_t down, size_t across, FloatVector& sum) {
      sum = hn::MulAdd(hn::Set(d, left[down]), hn::LoadU(d, right + across), sum);
    });
  }
  for_each_sum([&](size_t down, size_t across, FloatVector& sum) {
    float* target = work.sums + (row + down) * kOuterSize + col + across;
    hn::StoreU(hn::Add(hn::LoadU(d, target), sum), d, target);
  });
}

}  // namespace

HWY_FLATTEN void add_outer_products(const OuterProducts& work) {
  for (size_t col = 0; col < kOuterSize; col += kSumVectors * kLanes) {
    for (size_t row = 0; row < kOuterSize; row += kSumRows) add_outer_patch(work, row, col);
  }
}

}  // namespace lacuna::LACUNA_TIER
