#include "tests/kernels/tier_test.h"

namespace lacuna {
namespace {

class Attending : public TierTest {
 protected:
  /// For each query, its normalized result and the logarithm of its total weight.
  static std::vector<float> attend(const Kernels& tier, SegmentShape shape,
                                   const std::vector<float>& numbers, size_t at_once,
                                   size_t count = 7) {
    std::vector<std::pair<size_t, size_t>> ranges{{0, 1},   {0, 128}, {0, 37},   {5, 6},
                                                  {17, 99}, {0, 16},  {127, 128}};
    // As in a prompt, under a window.
    for (size_t i = 0; ranges.size() < count; ++i) ranges.emplace_back(15 + i % 54, 75 + i % 54);
    const size_t dim = shape.head_dim;
    const GuardedBytes segment(segment_bytes(shape));
    for (size_t at = 0; at < kSegmentPositions; ++at) {
      tier.store_kv(shape, segment.data(), at, &numbers[2 * at * dim],
                    &numbers[(2 * at + 1) * dim]);
    }
    const GuardedBytes weighted(ranges.size() * padded_dim(shape) * sizeof(float));
    std::vector<Query> queries;
    queries.reserve(ranges.size());
    for (const auto& [first, end] : ranges) {
      queries.push_back({&numbers[queries.size() * 3], first, end,
                         weighted.floats() + queries.size() * padded_dim(shape), 0, 0});
    }
    for (size_t i = 0; i < queries.size(); i += at_once) {
      tier.attend({shape, segment.data(), segment.data(), Fetching::interleaved}, &queries[i],
                  std::min(at_once, queries.size() - i));
    }
    std::vector<float> results;
    for (const Query& query : queries) {
      for (size_t i = 0; i < dim; ++i) results.push_back(query.weighted[i] / query.weight_sum);
      results.push_back(query.top_score + std::log(query.weight_sum));
    }
    return results;
  }
};

TEST_P(Attending, MatchesTheReferenceAloneOrTogether) {
  for (size_t row = 0; row < std::size(kKvTypes); ++row) {
    const auto type = static_cast<KvType>(row);
    for (const size_t dim : {2U, 20U, 64U, 136U}) {
      const std::vector<float> numbers = random_floats(2 * kSegmentPositions * dim, random_);
      const std::vector<float> together = attend(kernels(), {type, dim}, numbers, 7);
      EXPECT_LT(relative_error(together, attend(reference(), {type, dim}, numbers, 7)), 1e-4)
          << dim;
      EXPECT_EQ(together, attend(kernels(), {type, dim}, numbers, 1)) << dim;
    }
  }
}

TEST_P(Attending, ManyQueriesGetTheBitsOfSingleOnes) {
  constexpr size_t kCount = kQueriesAtOnce + 11;
  for (size_t row = 0; row < std::size(kKvTypes); ++row) {
    const auto type = static_cast<KvType>(row);
    for (const size_t dim : {20U, 64U, 264U}) {
      const std::vector<float> numbers = random_floats(2 * kSegmentPositions * dim, random_);
      EXPECT_EQ(attend(kernels(), {type, dim}, numbers, kCount, kCount),
                attend(kernels(), {type, dim}, numbers, 1, kCount))
          << dim;
    }
  }
}

class AnyAttending : public Attending {};

TEST_P(AnyAttending, KeepsOutlierChannelsFromDrowningTheOthers) {
  constexpr size_t kDim = 20;
  constexpr std::array<uint16_t, 4> kOutliers{3, 13, 0, 10};
  std::vector<float> numbers = random_floats(2 * kSegmentPositions * kDim, random_);
  // The first numbers are the queries too.
  for (size_t at = 1; at < kSegmentPositions; ++at) numbers[2 * at * kDim + 13] += 40;
  for (size_t i = 0; i < 2 * kDim; ++i) numbers[i] /= 40;
  const SegmentShape shape{KvType::int8, kDim, kOutliers.data()};
  const std::vector<float> results = attend(kernels(), shape, numbers, 7);
  EXPECT_LT(relative_error(results, attend(reference(), shape, numbers, 7)), 1e-4);
  EXPECT_LT(relative_error(results, attend(reference(), {KvType::fp16, kDim}, numbers, 7)), 0.01);
}

TEST_P(AnyAttending, MergesPartsByTheirTopScores) {
  constexpr size_t kDim = 21;
  const GuardedBytes sums(kDim * sizeof(float));
  Query total{nullptr, 0, 0, sums.floats(), 0, 0};
  std::vector<float> expected(kDim);
  double expected_sum = 0;
  for (const float top : {-300.0F, 1.0F, 3.0F, 2.5F}) {
    std::vector<float> weighted = random_floats(padded_dim({{}, kDim}), random_);
    const Query part{nullptr, 0, 0, weighted.data(), top, 2};
    kernels().merge(&part, &total, 1, kDim);
    for (size_t i = 0; i < kDim; ++i) expected[i] += weighted[i] * std::exp(top - 3);
    expected_sum += 2 * std::exp(top - 3.0);
  }
  EXPECT_EQ(total.top_score, 3);
  EXPECT_NEAR(total.weight_sum, expected_sum, 1e-5);
  EXPECT_LT(relative_error({sums.floats(), kDim}, expected), 1e-6);
}

TEST_P(AnyAttending, ANanInAnInt8CacheReachesOnlyTheQueriesThatSeeIt) {
  constexpr size_t kDim = 16;
  std::vector<float> numbers = random_floats(2 * kSegmentPositions * kDim, random_);
  numbers[2 * kDim * 100] = numbers[2 * kDim * 100 + kDim] = NAN;
  const std::vector<float> results = attend(kernels(), {KvType::int8, kDim}, numbers, 7);
  for (size_t query = 0; query < 7; ++query) {
    EXPECT_EQ(std::isnan(results[query * (kDim + 1)]), query == 1) << query;
  }
}

TEST_P(AnyAttending, SurvivesNumbersBeyondFp16) {
  const SegmentShape shape{KvType::fp16, 16};
  const std::vector<float> results =
      attend(kernels(), shape, std::vector<float>(2 * kSegmentPositions * 16, 1e6F), 7);
  EXPECT_EQ(results[0], 65504);
}

LACUNA_FOR_EACH_VECTOR_TIER(Attending);
LACUNA_FOR_EACH_TIER(AnyAttending);

}  // namespace
}  // namespace lacuna
