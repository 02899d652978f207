// The scalar reference of attention in integers.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "formats/base/bytes.h"
#include "formats/weights/codec.h"
#include "formats/weights/hadamard.h"
#include "formats/weights/half.h"
#include "kernels/kernels.h"

namespace lacuna::portable {
namespace integers {
namespace {

using namespace integer_segment;

void transform(const SegmentShape& shape, float* numbers) {
  const size_t width = transform_width(shape);
  for (size_t at = 0; at < padded_dim(shape); at += width) hadamard(std::span(numbers + at, width));
}

/// Calls `write(channel, level)` with levels that are yet to be rounded, and returns the scale.
/// That is infinite if a number is not finite.
template <class Write>
float round_rotated(const SegmentShape& shape, const float* numbers, const float* factors,
                    const Write& write) {
  std::array<float, kMaxHeadDim> rotated{};
  for (size_t i = 0; i < shape.head_dim; ++i) {
    rotated[i] = numbers[i] * (factors == nullptr ? 1 : factors[i]);
  }
  transform(shape, rotated.data());
  float largest = 0;
  for (const float number : std::span(rotated).first(padded_dim(shape))) {
    largest = std::max(largest, std::isfinite(number) ? std::abs(number) : INFINITY);
  }
  const bool has_levels = largest > kNegligible && std::isfinite(largest);
  for (size_t i = 0; i < padded_dim(shape); ++i) {
    write(i, has_levels ? rotated[i] * (127 / largest) : 0);
  }
  return largest > kNegligible ? largest / 127 : 0;
}

void store_kv(const SegmentShape& shape, uint8_t* segment, size_t position, const float* key,
              const float* value) {
  const Parts parts = parts_of(shape);
  const float key_scale =
      round_rotated(shape, key, shape.basis.factors, [&](size_t i, float level) {
        segment[key_index(position, i)] = static_cast<uint8_t>(std::lrint(level) + kKeyOffset);
      });
  const float value_scale = round_rotated(shape, value, nullptr, [&](size_t i, float level) {
    segment[parts.values + value_index(position, i)] =
        static_cast<uint8_t>(std::lrint(level) + kValueOffset);
  });
  const bool is_sound = std::isfinite(key_scale);
  store(segment + parts.key_scales + position * sizeof(float), is_sound ? key_scale : 0);
  store(segment + parts.value_scales + position * sizeof(float), is_sound ? value_scale : INFINITY);
  store_outliers(shape, segment, position, key);
}

void prepare(const SegmentShape& shape, Query& query) {
  const float* factors = shape.basis.factors;
  query.scale =
      round_rotated(shape, query.vector, factors == nullptr ? nullptr : factors + shape.head_dim,
                    [&](size_t i, float level) {
                      query.levels[i] = static_cast<int8_t>(std::lrint(level));
                      query.levels[padded_dim(shape) + i] =
                          static_cast<int8_t>(std::lrint((level - std::rint(level)) * kFineSteps));
                    });
}

/// In units of ln 2.
float score_of(const Segment& segment, const Query& query, size_t position) {
  const SegmentShape& shape = segment.shape;
  const Parts parts = parts_of(shape);
  const auto dot = [&](const int8_t* levels) -> double {
    int32_t sum = 0;
    for (size_t i = 0; i < padded_dim(shape); ++i) {
      sum += levels[i] * static_cast<int8_t>(segment.bytes[key_index(position, i)] - kKeyOffset);
    }
    return sum;
  };
  double sum = dot(query.levels);
  if (takes_fine_levels(segment.first, query.end))
    sum += dot(query.levels + padded_dim(shape)) / kFineSteps;
  double product = sum * query.scale / static_cast<double>(transform_width(shape)) *
                   load<float>(segment.bytes + parts.key_scales + position * sizeof(float));
  for (size_t i = 0; i < shape.basis.outlier_count; ++i) {
    product +=
        double{query.vector[shape.basis.outliers[i]]} *
        decode_float<Dtype::fp16>(segment.bytes + parts.outliers, i * kSegmentPositions + position);
  }
  return static_cast<float>(product * std::numbers::log2e / std::sqrt(shape.head_dim));
}

/// Gives `part` the result of this segment alone.
void attend_alone(const Segment& segment, Query& part) {
  const Parts parts = parts_of(segment.shape);
  const size_t first = std::max(part.first, segment.first) - segment.first;
  const size_t end = std::min(part.end - segment.first, kSegmentPositions);
  std::array<float, kSegmentPositions> weights{};
  part.top_score = -INFINITY;
  for (size_t at = first; at < end; ++at) {
    weights[at] = score_of(segment, part, at);
    part.top_score = std::max(part.top_score, weights[at]);
  }
  double weight_sum = 0;
  float largest = 0;
  for (size_t at = first; at < end; ++at) {
    const float weight = std::exp2(std::max(weights[at] - part.top_score, -60.0F));
    weight_sum += weight;
    weights[at] = weight * load<float>(segment.bytes + parts.value_scales + at * sizeof(float));
    largest = std::max(largest, weights[at]);
  }
  const bool is_sound = std::isfinite(largest) && std::isfinite(weight_sum);
  part.weight_sum = is_sound ? static_cast<float>(weight_sum) : NAN;
  std::array<int32_t, kSegmentPositions> levels{};
  for (size_t at = first; is_sound && largest > kNegligible && at < end; ++at) {
    levels[at] = static_cast<int32_t>(std::lrint(weights[at] * (255 / largest)));
  }
  const uint8_t* values = segment.bytes + parts.values;
  for (size_t i = 0; i < padded_dim(segment.shape); ++i) {
    int32_t sum = 0;
    for (size_t at = first; at < end; ++at) {
      sum += levels[at] * static_cast<int8_t>(values[value_index(at, i)] - kValueOffset);
    }
    part.weighted[i] = static_cast<float>(sum) * (largest / 255);
  }
}

void merge_one(const Query& part, size_t width, Query& total) {
  const float top =
      total.weight_sum == 0 ? part.top_score : std::max(total.top_score, part.top_score);
  const auto share = [top](float score) {
    return std::exp2(std::clamp(score - top, -60.0F, 0.0F));
  };
  const double old_share = share(total.top_score);
  const double new_share = share(part.top_score);
  const auto earlier = static_cast<float>(total.weight_sum * old_share);
  const auto added = static_cast<float>(part.weight_sum * new_share);
  total.top_score = top;
  total.weight_sum = earlier + added;
  if (rounds_to_nothing(added, earlier, total.end - total.first)) return;
  for (size_t i = 0; i < width; ++i) {
    total.weighted[i] =
        static_cast<float>(total.weighted[i] * old_share + part.weighted[i] * new_share);
  }
}

void merge(const SegmentShape& shape, const Query* parts, Query* totals, size_t count) {
  for (size_t i = 0; i < count; ++i) merge_one(parts[i], padded_dim(shape), totals[i]);
}

void attend(const Segment& segment, Query* queries, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    Query part = queries[i];
    part.weighted = segment.scratch;
    attend_alone(segment, part);
    merge_one(part, padded_dim(segment.shape), queries[i]);
  }
}

void finish(const SegmentShape& shape, const Query& query, float* output) {
  transform(shape, query.weighted);
  const float scale = 1 / (query.weight_sum * static_cast<float>(transform_width(shape)));
  for (size_t i = 0; i < shape.head_dim; ++i) output[i] = query.weighted[i] * scale;
}

}  // namespace
}  // namespace integers

void store_outliers(const SegmentShape& shape, uint8_t* segment, size_t position,
                    const float* key) {
  uint8_t* outliers = segment + integer_segment::parts_of(shape).outliers;
  for (size_t i = 0; i < shape.outlier_room; ++i) {
    const float number = i < shape.basis.outlier_count ? key[shape.basis.outliers[i]] : 0;
    encode_float(Dtype::fp16, std::clamp(number, -kLargestFp16, kLargestFp16), outliers,
                 i * kSegmentPositions + position);
  }
}

const AttentionKernels kIntegerAttention{.store = integers::store_kv,
                                         .prepare = integers::prepare,
                                         .attend = integers::attend,
                                         .merge = integers::merge,
                                         .finish = integers::finish};

}  // namespace lacuna::portable
