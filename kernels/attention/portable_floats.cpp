// The scalar reference of attention to a cache of floats. It sums in double.
#include <algorithm>
#include <array>
#include <cmath>

#include "formats/weights/codec.h"
#include "formats/weights/half.h"
#include "kernels/kernels.h"

namespace lacuna::portable {
namespace floats {
namespace {

using float_segment::key_index;
using float_segment::value_index;

void store(const SegmentShape& shape, uint8_t* segment, size_t position, const float* key,
           const float* value) {
  const Dtype dtype = info(shape.type).dtype;
  const float limit = dtype == Dtype::fp16 ? kLargestFp16 : INFINITY;
  for (size_t i = 0; i < shape.head_dim; ++i) {
    encode_float(dtype, std::clamp(key[i], -limit, limit), segment, key_index(position, i));
  }
  for (size_t i = 0; i < padded_dim(shape); ++i) {
    encode_float(dtype, i < shape.head_dim ? std::clamp(value[i], -limit, limit) : 0, segment,
                 value_index(shape, position, i));
  }
}

/// Gives `part` the result of this segment alone.
template <Dtype kDtype>
void attend_alone(const Segment& segment, Query& part) {
  const SegmentShape& shape = segment.shape;
  const size_t first = std::max(part.first, segment.first) - segment.first;
  const size_t end = std::min(part.end - segment.first, kSegmentPositions);
  const auto stored = [&](size_t index) -> double {
    return decode_float<kDtype>(segment.bytes, index);
  };
  std::array<double, kSegmentPositions> weights{};
  part.top_score = -INFINITY;
  for (size_t at = first; at < end; ++at) {
    for (size_t i = 0; i < shape.head_dim; ++i) {
      weights[at] += part.vector[i] * stored(key_index(at, i));
    }
    // Rounded like the top score, so that none lies above it.
    weights[at] = static_cast<float>(weights[at] / std::sqrt(shape.head_dim));
    part.top_score = std::max(part.top_score, static_cast<float>(weights[at]));
  }
  double weight_sum = 0;
  for (size_t at = first; at < end; ++at) {
    weights[at] = std::exp(weights[at] - part.top_score);
    weight_sum += weights[at];
  }
  part.weight_sum = static_cast<float>(weight_sum);
  for (size_t i = 0; i < shape.head_dim; ++i) {
    double sum = 0;
    for (size_t at = first; at < end; ++at) sum += weights[at] * stored(value_index(shape, at, i));
    part.weighted[i] = static_cast<float>(sum);
  }
}

void merge_one(const Query& part, size_t head_dim, Query& total) {
  const bool is_empty = total.weight_sum == 0;
  const float top = is_empty ? part.top_score : std::max(total.top_score, part.top_score);
  // Far smaller shares would make subnormal numbers, which are slow.
  const auto share = [top](float score) { return std::exp(std::max(score - top, -60.0F)); };
  const double old_share = share(total.top_score);
  const double new_share = share(part.top_score);
  const auto blend = [&](float& sum, float addend) {
    sum = is_empty ? addend : static_cast<float>(sum * old_share + addend * new_share);
  };
  for (size_t i = 0; i < head_dim; ++i) blend(total.weighted[i], part.weighted[i]);
  blend(total.weight_sum, part.weight_sum);
  total.top_score = top;
}

void merge(const SegmentShape& shape, const Query* parts, Query* totals, size_t count) {
  for (size_t i = 0; i < count; ++i) merge_one(parts[i], shape.head_dim, totals[i]);
}

void attend(const Segment& segment, Query* queries, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    Query part = queries[i];
    part.weighted = segment.scratch;
    with_float_dtype(segment.shape.type,
                     [&]<Dtype kDtype>() { attend_alone<kDtype>(segment, part); });
    merge_one(part, segment.shape.head_dim, queries[i]);
  }
}

void finish(const SegmentShape& shape, const Query& query, float* output) {
  const float scale = 1 / query.weight_sum;
  for (size_t i = 0; i < shape.head_dim; ++i) output[i] = query.weighted[i] * scale;
}

}  // namespace
}  // namespace floats

const AttentionKernels kFloatAttention{.store = floats::store,
                                       .prepare = nullptr,
                                       .attend = floats::attend,
                                       .merge = floats::merge,
                                       .finish = floats::finish};

}  // namespace lacuna::portable
