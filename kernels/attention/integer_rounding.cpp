// The way into attention in integers, and out of it: keys, values and queries are rotated and
// rounded, and the result is rotated back.
#include LACUNA_CACHE_DOT_HEADER
#include "kernels/elementwise/hadamard.h"
#include "kernels/matmul/levels.h"

namespace lacuna::LACUNA_TIER {
namespace {

using integer_segment::kNegligible;

/// The narrowest transform, and the grain of the padding.
constexpr size_t kBlockChannels = 32;

HWY_INLINE void transform_head(const SegmentShape& shape, float* numbers) {
  const Floats d;
  const size_t size = padded_dim(shape);
  for (float* block = numbers; block != numbers + size; block += kBlockChannels) {
    FloatVector vectors[kBlockChannels / kLanes];
    unroll<kBlockChannels / kLanes>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
      vectors[kVector] = transform_lanes(hn::LoadU(d, block + kVector * kLanes));
    });
    transform_across(vectors);
    unroll<kBlockChannels / kLanes>(
        [&]<size_t kVector>() { hn::StoreU(vectors[kVector], d, block + kVector * kLanes); });
  }
  for (size_t half = kBlockChannels; half < integer_segment::transform_width(shape); half *= 2) {
    for (size_t first = 0; first < size; first += 2 * half) {
      for (float* at = numbers + first; at != numbers + first + half; at += kLanes) {
        FloatPair pair = {hn::LoadU(d, at), hn::LoadU(d, at + half)};
        transform_across(pair);
        hn::StoreU(pair[0], d, at);
        hn::StoreU(pair[1], d, at + half);
      }
    }
  }
}

/// `factors` may be null. Leaves the numbers in units of the scale that it returns, which is
/// infinite if one of them is not finite.
template <class Dot>
HWY_INLINE float rotate_head(const SegmentShape& shape, const float* numbers, const float* factors,
                             float* rotated) {
  const Floats d;
  const size_t size = padded_dim(shape);
  for (size_t at = size - kBlockChannels; at < size; at += kLanes) {
    hn::Store(hn::Zero(d), d, rotated + at);
  }
  for_each_vector(shape.head_dim, [&](size_t at, size_t lanes) {
    const FloatVector factor =
        factors == nullptr ? hn::Set(d, 1) : load_first(d, factors + at, lanes);
    hn::Store(hn::Mul(load_first(d, numbers + at, lanes), factor), d, rotated + at);
  });
  transform_head(shape, rotated);

  FloatVector reach = hn::Zero(d);
  FloatVector poison = hn::Zero(d);
  for (size_t at = 0; at < size; at += 2 * kLanes) {
    const FloatPair pair = {hn::Load(d, rotated + at), hn::Load(d, rotated + at + kLanes)};
    reach = hn::Max(reach, Dot::reach(pair));
    // Every number has a part in each result of its transform.
    poison = hn::MulAdd(pair[0], hn::Zero(d), poison);
  }
  const float largest = hn::AllTrue(d, hn::Eq(poison, poison))
                            ? hn::GetLane(hn::MaxOfLanes(d, reach))
                            : __builtin_inff();
  const bool has_levels = largest > kNegligible;
  const FloatVector inverse = hn::Set(d, has_levels ? Dot::kLimit / largest : 0);
  for (float* at = rotated; at != rotated + size; at += kLanes) {
    hn::Store(hn::Mul(hn::Load(d, at), inverse), d, at);
  }
  return has_levels ? largest / Dot::kLimit : 0;
}

/// Returns the sum of the levels.
HWY_INLINE int32_t round_head(const float* rotated, size_t size, float factor, int8_t* levels) {
  WordVector sums = hn::Zero(Words());
  for (size_t at = 0; at < size; at += kBlockChannels) {
    WordVector halves[2];
    round_levels(rotated + at, hn::Set(Floats(), factor), levels + at, halves);
    sums = hn::Add(sums, hn::Add(halves[0], halves[1]));
  }
  return hn::GetLane(hn::SumOfLanes(Words(), sums));
}

}  // namespace

HWY_FLATTEN void store_integers(const SegmentShape& shape, uint8_t* segment, size_t position,
                                const float* key, const float* value) {
  using namespace integer_segment;
  const Parts parts = parts_of(shape);
  const size_t size = padded_dim(shape);
  int8_t keys[kMaxHeadDim];
  int8_t values[kMaxHeadDim];
  const auto round = [&](const float* numbers, const float* factors,
                         int8_t* levels) LACUNA_INLINE_LAMBDA {
    alignas(kCacheLine) float rotated[kMaxHeadDim];
    const float scale = rotate_head<PlainDot<127>>(shape, numbers, factors, rotated);
    round_head(rotated, size, 1, levels);
    return scale;
  };
  float scales[] = {round(key, shape.basis.factors, keys), round(value, nullptr, values)};
  if (scales[0] == __builtin_inff()) {
    scales[1] = scales[0];
    scales[0] = 0;
  }
  __builtin_memcpy(segment + parts.key_scales + position * sizeof(float), &scales[0],
                   sizeof(float));
  __builtin_memcpy(segment + parts.value_scales + position * sizeof(float), &scales[1],
                   sizeof(float));
  for (size_t channel = 0; channel < size; channel += 4) {
    const uint32_t step = load_scalar<uint32_t>(keys + channel) ^ kKeyOffset * 0x01010101U;
    __builtin_memcpy(segment + key_index(position, channel), &step, sizeof step);
  }
  // By the byte, since other threads may store the positions beside this one.
  for (size_t first = 0; first < size; first += kBlockChannels) {
    uint8_t* block = segment + parts.values + value_index(position, first);
    unroll<kBlockChannels>([&]<size_t kChannel>() {
      block[value_index(0, kChannel)] =
          static_cast<uint8_t>(values[first + kChannel] + kValueOffset);
    });
  }
  if (shape.outlier_room != 0) portable::store_outliers(shape, segment, position, key);
}

HWY_FLATTEN void round_query(const SegmentShape& shape, Query& query) {
  const float* factors = shape.basis.factors;
  const size_t size = padded_dim(shape);
  alignas(kCacheLine) float rotated[kMaxHeadDim];
  query.scale = rotate_head<KeyDot>(
      shape, query.vector, factors == nullptr ? nullptr : factors + shape.head_dim, rotated);
  query.level_sums[0] = round_head(rotated, size, 1, query.levels);
  const Floats d;
  const FloatVector rounder = hn::Set(d, kRounder);
  for (float* at = rotated; at != rotated + size; at += kLanes) {
    const FloatVector number = hn::Load(d, at);
    hn::Store(hn::Sub(number, hn::Sub(hn::Add(number, rounder), rounder)), d, at);
  }
  // Each is within a half, so a pair of these levels is within the limit too.
  query.level_sums[1] = round_head(rotated, size, integer_segment::kFineSteps, query.levels + size);
}

HWY_FLATTEN void unrotate_result(const SegmentShape& shape, const Query& query, float* output) {
  const Floats d;
  transform_head(shape, query.weighted);
  const auto width = static_cast<float>(integer_segment::transform_width(shape));
  const FloatVector scale = hn::Set(d, 1 / (query.weight_sum * width));
  for_each_vector(shape.head_dim, [&](size_t at, size_t lanes) {
    store_first(hn::Mul(hn::LoadU(d, query.weighted + at), scale), d, output + at, lanes);
  });
}

}  // namespace lacuna::LACUNA_TIER
