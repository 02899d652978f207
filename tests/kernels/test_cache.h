#pragma once

#include "tests/support/support.h"

namespace lacuna {

/// One head's segments, each before a guard page, and attention to them as the engine does it.
class TestCache {
 public:
  struct Asked {
    const float* vector;
    size_t first;
    size_t end;
  };
  struct Way {
    size_t at_once = kQueriesAtOnce;
    bool merges = false;  ///< Each segment is attended to apart.
  };

  /// Both arrays are [positions][head_dim].
  TestCache(const Kernels& tier, SegmentShape shape, std::span<const float> keys,
            std::span<const float> values)
      : kernels_(attention_of(tier, shape.type)), shape_(shape) {
    for (size_t at = 0; at < keys.size() / shape.head_dim; ++at) {
      if (at % kSegmentPositions == 0) {
        // A page may have held anything: these bytes are NaN.
        std::fill_n(segments_.emplace_back(segment_bytes(shape)).data(), segment_bytes(shape), 255);
      }
      kernels_.store(shape, segments_.back().data(), at % kSegmentPositions,
                     &keys[at * shape.head_dim], &values[at * shape.head_dim]);
    }
  }

  /// [queries][head_dim]
  [[nodiscard]] std::vector<float> attend(const std::vector<Asked>& asked) const {
    return attend(asked, Way());
  }
  [[nodiscard]] std::vector<float> attend(const std::vector<Asked>& asked, Way way) const {
    const size_t width = padded_dim(shape_);
    const GuardedBytes weighted(asked.size() * width * sizeof(float));
    const GuardedBytes levels(2 * asked.size() * width);
    std::vector<Query> queries(asked.size());
    for (size_t i = 0; i < asked.size(); ++i) {
      queries[i] = {asked[i].vector,
                    asked[i].first,
                    asked[i].end,
                    weighted.floats() + i * width,
                    0,
                    0,
                    reinterpret_cast<int8_t*>(levels.data()) + 2 * i * width,
                    0,
                    {}};
      if (kernels_.prepare != nullptr) kernels_.prepare(shape_, queries[i]);
    }
    for (size_t index = 0; index < segments_.size(); ++index) add(index, queries, way);
    const GuardedBytes results(asked.size() * shape_.head_dim * sizeof(float));
    for (size_t i = 0; i < asked.size(); ++i) {
      kernels_.finish(shape_, queries[i], results.floats() + i * shape_.head_dim);
    }
    return {results.floats(), results.floats() + asked.size() * shape_.head_dim};
  }

 private:
  void add(size_t index, std::vector<Query>& queries, Way way) const {
    const size_t width = padded_dim(shape_);
    const GuardedBytes scratch(kQueriesAtOnce * width * sizeof(float));
    const Segment segment{shape_,           segments_[index].data(), index * kSegmentPositions,
                          scratch.floats(), segments_[index].data(), Fetching::interleaved};
    const auto sees = [&](const Query& query) {
      return query.first < segment.first + kSegmentPositions && query.end > segment.first;
    };
    for (auto first = queries.begin();
         (first = std::find_if(first, queries.end(), sees)) != queries.end();) {
      const auto seeing = static_cast<size_t>(std::find_if_not(first, queries.end(), sees) - first);
      const std::span own(first, std::min(seeing, way.at_once));
      first += static_cast<ptrdiff_t>(own.size());
      if (!way.merges) {
        kernels_.attend(segment, own.data(), own.size());
        continue;
      }
      std::vector<Query> parts(own.begin(), own.end());
      std::vector<float> sums(own.size() * width);
      for (size_t i = 0; i < own.size(); ++i) {
        parts[i].weighted = &sums[i * width];
        parts[i].weight_sum = 0;
      }
      kernels_.attend(segment, parts.data(), parts.size());
      kernels_.merge(shape_, parts.data(), own.data(), own.size());
    }
  }

  const AttentionKernels& kernels_;
  SegmentShape shape_;
  std::vector<GuardedBytes> segments_;
};

}  // namespace lacuna
