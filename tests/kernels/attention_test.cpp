#include "tests/kernels/test_cache.h"
#include "tests/kernels/tier_test.h"

namespace lacuna {
namespace {

class Attending : public TierTest {
 protected:
  static constexpr size_t kPositions = 300;

  void make_numbers(size_t dim, size_t more_queries = 0) {
    dim_ = dim;
    keys_ = random_floats(kPositions * dim, random_);
    values_ = random_floats(kPositions * dim, random_);
    std::vector<std::pair<size_t, size_t>> ranges{{0, 1},   {0, 300}, {0, 37},    {5, 6},  {17, 99},
                                                  {0, 128}, {0, 129}, {127, 257}, {0, 256}};
    // As in a prompt, under a window.
    for (size_t i = 0; i < more_queries; ++i) ranges.emplace_back(15 + i, 190 + i);
    queries_ = random_floats(ranges.size() * dim, random_);
    asked_.clear();
    for (const auto& [first, end] : ranges) {
      asked_.push_back({&queries_[asked_.size() * dim], first, end});
    }
  }

  [[nodiscard]] TestCache cache(KvType type, KeyBasis basis = {}) const {
    return {kernels(), {type, dim_, basis.outlier_count, basis}, keys_, values_};
  }

  /// By the formula, with nothing rounded.
  [[nodiscard]] std::vector<float> exact() const {
    std::vector<float> results;
    for (const auto& [vector, first, end] : asked_) {
      std::vector<double> weights(end - first);
      for (size_t at = first; at < end; ++at) {
        for (size_t i = 0; i < dim_; ++i)
          weights[at - first] += double{vector[i]} * keys_[at * dim_ + i];
      }
      const double top = std::ranges::max(weights);
      double total = 0;
      for (double& weight : weights) total += weight = std::exp((weight - top) / std::sqrt(dim_));
      for (size_t i = 0; i < dim_; ++i) {
        double sum = 0;
        for (size_t at = first; at < end; ++at) sum += weights[at - first] * values_[at * dim_ + i];
        results.push_back(static_cast<float>(sum / total));
      }
    }
    return results;
  }

  /// Of the worst query.
  [[nodiscard]] double error_against(const std::vector<float>& got,
                                     const std::vector<float>& want) const {
    double worst = 0;
    for (size_t at = 0; at < want.size(); at += dim_) {
      const double error = relative_error({&got[at], dim_}, {&want[at], dim_});
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
    return worst;
  }

  size_t dim_ = 0;
  std::vector<float> keys_, values_, queries_;
  std::vector<TestCache::Asked> asked_;
};

TEST_P(Attending, FloatsMatchTheReference) {
  for (const size_t dim : {2U, 20U, 64U, 136U}) {
    make_numbers(dim);
    const TestCache wanted(reference(), {KvType::fp16, dim}, keys_, values_);
    EXPECT_LT(relative_error(cache(KvType::fp16).attend(asked_), wanted.attend(asked_)), 1e-4)
        << dim;
  }
}

/// Four roundings to 8 bits, each of about 0.6%, and at worst a bit less for the weights.
TEST_P(Attending, IntegersAreNearTheFormula) {
  for (const size_t dim : {20U, 64U, 96U, 136U, 256U}) {
    make_numbers(dim);
    EXPECT_LT(error_against(cache(KvType::int8).attend(asked_), exact()), 0.03) << dim;
  }
}

TEST_P(Attending, AQueryHasTheSameBitsAloneAmongOthersOrMerged) {
  for (size_t row = 0; row < std::size(kKvTypes); ++row) {
    for (const size_t dim : {20U, 64U, 264U}) {
      make_numbers(dim, kQueriesAtOnce + 11);
      // Some segments then weigh nothing.
      for (size_t i = queries_.size() / 2; i < queries_.size(); ++i) queries_[i] *= 12;
      const TestCache stored = cache(static_cast<KvType>(row));
      const std::vector<float> together = stored.attend(asked_);
      for (const TestCache::Way way : {TestCache::Way{1, false}, {5, true}, {3, false}}) {
        EXPECT_TRUE(together == stored.attend(asked_, way)) << dim << ' ' << way.at_once;
      }
    }
  }
}

/// After the transform, all levels are +-127, and all weights equal.
TEST_P(Attending, NoSumOfTheLargestLevelsSaturates) {
  for (const float sign : {1.0F, -1.0F}) {
    make_numbers(64);
    for (std::vector<float>* numbers : {&keys_, &values_, &queries_}) {
      for (size_t i = 0; i < numbers->size(); ++i) (*numbers)[i] = i % 64 == 0 ? 4 * sign : 0;
    }
    EXPECT_LT(error_against(cache(KvType::int8).attend(asked_), exact()), 0.02) << sign;
    // Weights of 3 and 1, whose ratio shows any loss in one of the scores.
    for (size_t at = 0; at < queries_.size(); at += 64) queries_[at] = sign * std::log(3.0F);
    for (size_t at = 0; at < kPositions; at += 2) keys_[at * 64] = values_[at * 64] = -4 * sign;
    for (size_t at = 0; at < kPositions; at += 2) values_[at * 64 + 1] = 200;
    EXPECT_LT(error_against(cache(KvType::int8).attend(asked_), exact()), 0.03) << sign;
  }
}

TEST_P(Attending, OutlierChannelsDoNotDrownTheOthers) {
  make_numbers(20);
  for (size_t at = 0; at < kPositions; ++at) {
    keys_[at * 20 + 13] = 40 + keys_[at * 20 + 13] / 20;
    keys_[at * 20 + 4] *= 64;
  }
  for (size_t at = 0; at < queries_.size(); at += 20) {
    queries_[at + 13] += 10;
    queries_[at + 4] /= 64;
  }
  std::vector<float> factors(2 * 20, 1);
  factors[13] = factors[20 + 13] = 0;
  factors[4] = 1 / (factors[20 + 4] = 64);
  const uint16_t outlier = 13;
  EXPECT_LT(
      error_against(cache(KvType::int8, {factors.data(), &outlier, 1}).attend(asked_), exact()),
      0.05);
  EXPECT_GT(error_against(cache(KvType::int8).attend(asked_), exact()), 0.15);
}

TEST_P(Attending, ValuesAreSkippedOnlyWhereAllTheirWeightsRoundToNothing) {
  make_numbers(32);
  asked_ = {{queries_.data(), 0, 256}};
  std::ranges::fill(keys_, 0);
  std::ranges::fill(values_, 0);
  queries_[0] = std::sqrt(32.0F);
  for (size_t at = 128; at < 256; ++at) values_[at * 32] = 1;
  // The second segment weighs 128, and the limit is the first's weight / (255 x 2 segments).
  for (const float first_weight : {40000.0F, 100000.0F}) {
    keys_[0] = std::log(first_weight);
    const float result = cache(KvType::int8).attend(asked_)[0];
    EXPECT_NEAR(result, first_weight < 128 * 255 * 2 ? exact()[0] : 0, 0.2 * exact()[0]);
  }
}

TEST_P(Attending, ANanInIntegersReachesOnlyTheQueriesThatSeeIt) {
  for (std::vector<float>* numbers : {&keys_, &values_, &queries_}) {
    make_numbers(16);
    const bool is_query = numbers == &queries_;
    (*numbers)[16 * (is_query ? 1 : 290) + 3] = NAN;
    for (size_t i = 0; i < 16; ++i)
      keys_[i] = 20 * queries_[16 + (i == 3 ? 0 : i)];  // The rest weighs nothing.
    const std::vector<float> results = cache(KvType::int8).attend(asked_);
    for (size_t query = 0; query < asked_.size(); ++query) {
      EXPECT_EQ(std::isnan(results[query * 16]), query == 1) << query;
    }
  }
}

TEST_P(Attending, SurvivesNumbersBeyondFp16) {
  make_numbers(16);
  for (std::vector<float>* numbers : {&keys_, &values_, &queries_})
    std::ranges::fill(*numbers, 1e6F);
  EXPECT_EQ(cache(KvType::fp16).attend(asked_)[0], 65504);
  EXPECT_LT(error_against(cache(KvType::int8).attend(asked_), exact()), 0.02);
}

LACUNA_FOR_EACH_TIER(Attending);

}  // namespace
}  // namespace lacuna
