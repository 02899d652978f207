// The way into attention in integers, and out of it: keys, values and queries are rotated and
// rounded, and the result is rotated back.
#include LACUNA_CACHE_DOT_HEADER
#include "kernels/elementwise/hadamard.h"
#include "kernels/prefetch.h"

namespace lacuna::LACUNA_TIER {
namespace {

using integer_segment::kNegligible;

/// The narrowest transform, and the grain of the padding.
constexpr size_t kBlockChannels = 32;

/// The stages within `kWidth` channels, which the registers hold. `load(channel)` gives a vector.
template <size_t kWidth, class Load>
HWY_INLINE void transform_blocks(size_t size, const Load& load, float* rotated) {
  for (size_t first = 0; first < size; first += kWidth) {
    FloatVector vectors[kWidth / kLanes];
    unroll<kWidth / kLanes>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
      vectors[kVector] = transform_lanes(load(first + kVector * kLanes));
    });
    transform_across(vectors);
    unroll<kWidth / kLanes>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
      hn::StoreU(vectors[kVector], Floats(), rotated + first + kVector * kLanes);
    });
  }
}

template <class Load>
HWY_INLINE void transform_head(const SegmentShape& shape, const Load& load, float* rotated) {
  const Floats d;
  const size_t size = padded_dim(shape);
  const size_t width = integer_segment::transform_width(shape);
  if (width == kBlockChannels) return transform_blocks<kBlockChannels>(size, load, rotated);
  transform_blocks<2 * kBlockChannels>(size, load, rotated);
  for (size_t half = 2 * kBlockChannels; half < width; half *= 2) {
    for (size_t first = 0; first < size; first += 2 * half) {
      for (float* at = rotated + first; at != rotated + first + half; at += kLanes) {
        FloatPair pair = {hn::LoadU(d, at), hn::LoadU(d, at + half)};
        transform_across(pair);
        hn::StoreU(pair[0], d, at);
        hn::StoreU(pair[1], d, at + half);
      }
    }
  }
}

/// One head in the basis of the transform, on its way to levels.
template <class Dot>
class RotatedHead {
 public:
  /// `factors` may be null.
  HWY_INLINE RotatedHead(const SegmentShape& shape, const float* numbers, const float* factors)
      : size_(padded_dim(shape)) {
    const Floats d;
    if (shape.head_dim != size_) {
      for (size_t i = 0; i < size_; ++i) {
        numbers_[i] = i >= shape.head_dim ? 0 : numbers[i] * (factors == nullptr ? 1 : factors[i]);
      }
      numbers = numbers_;
      factors = nullptr;
    }
    transform_head(
        shape,
        [&](size_t at) LACUNA_INLINE_LAMBDA {
          const FloatVector number = hn::LoadU(d, numbers + at);
          return factors == nullptr ? number : hn::Mul(number, hn::LoadU(d, factors + at));
        },
        numbers_);
    FloatVector reach = hn::Zero(d);
    FloatVector poison = hn::Zero(d);
    for (size_t at = 0; at < size_; at += kBlockChannels) {
      unroll<kBlockChannels / kLanes / 2>([&]<size_t kPair>() LACUNA_INLINE_LAMBDA {
        const float* first = numbers_ + at + 2 * kPair * kLanes;
        const FloatPair pair = {hn::Load(d, first), hn::Load(d, first + kLanes)};
        reach = hn::Max(reach, Dot::reach(pair));
      });
      // Every number has a part in each result of its transform.
      poison = hn::MulAdd(hn::Load(d, numbers_ + at), hn::Zero(d), poison);
    }
    const float largest = hn::AllTrue(d, hn::Eq(poison, poison))
                              ? hn::GetLane(hn::MaxOfLanes(d, reach))
                              : __builtin_inff();
    if (largest <= kNegligible) return;
    inverse_ = Dot::kLimit / largest;
    scale_ = largest / Dot::kLimit;
  }

  /// Infinite if a number is not finite. The levels are then arbitrary.
  [[nodiscard]] float scale() const { return scale_; }

  /// Writes the levels, and with `kIsRefined` then those of what they leave. Each of those is
  /// within a half, so a pair of them is within the limit too. `sums` then gets the sum of each
  /// part.
  template <bool kIsRefined>
  HWY_INLINE void round(int8_t* levels, int32_t* sums) const {
    const Floats d;
    const hn::RebindToUnsigned<Words> wrapping;
    const FloatVector inverse = hn::Set(d, inverse_);
    const FloatVector rounder = hn::Set(d, kRounder);
    hn::Vec<decltype(wrapping)> totals[] = {hn::Zero(wrapping), hn::Zero(wrapping)};
    const auto put = [&](size_t part, size_t at, FloatVector shifted) LACUNA_INLINE_LAMBDA {
      const auto level = hn::BitCast(wrapping, shifted);
      const hn::Rebind<uint8_t, Floats> bytes;
      hn::StoreU(hn::TruncateTo(bytes, level), bytes,
                 reinterpret_cast<uint8_t*>(levels) + part * size_ + at);
      totals[part] = hn::Add(totals[part], level);
    };
    for (size_t at = 0; at < size_; at += kLanes) {
      const FloatVector number = hn::Load(d, numbers_ + at);
      const FloatVector shifted = hn::MulAdd(number, inverse, rounder);
      put(0, at, shifted);
      if constexpr (kIsRefined) {
        const FloatVector rest = hn::MulAdd(number, inverse, hn::Sub(rounder, shifted));
        put(1, at, hn::MulAdd(rest, hn::Set(d, integer_segment::kFineSteps), rounder));
      }
    }
    // The rounder's own bits lie above these.
    constexpr int kSumBits = 20;
    for (size_t part = 0; kIsRefined && part < 2; ++part) {
      const uint32_t sum = hn::GetLane(hn::SumOfLanes(wrapping, totals[part]));
      sums[part] = static_cast<int32_t>(sum << (32 - kSumBits)) >> (32 - kSumBits);
    }
  }

 private:
  alignas(kCacheLine) float numbers_[kMaxHeadDim];
  size_t size_;
  float inverse_ = 0;
  float scale_ = 0;
};

}  // namespace

HWY_FLATTEN void store_integers(const SegmentShape& shape, uint8_t* segment, size_t position,
                                const float* key, const float* value) {
  using namespace integer_segment;
  const Parts parts = parts_of(shape);
  const size_t size = padded_dim(shape);
  // Each step of a key is in a cache line of its own, and stores would fetch those one by one.
  for (size_t channel = 0; channel < size; channel += 4)
    prefetch(segment, key_index(position, channel));
  for (size_t channel = 0; channel < size; channel += 16) {
    prefetch(segment, parts.values + value_index(position, channel));
  }
  const RotatedHead<PlainDot<127>> rotated_key(shape, key, shape.basis.factors);
  const RotatedHead<PlainDot<127>> rotated_value(shape, value, nullptr);
  int8_t keys[kMaxHeadDim];
  int8_t values[kMaxHeadDim];
  rotated_key.round<false>(keys, nullptr);
  rotated_value.round<false>(values, nullptr);

  const bool is_sound = rotated_key.scale() != __builtin_inff();
  const float scales[] = {is_sound ? rotated_key.scale() : 0,
                          is_sound ? rotated_value.scale() : __builtin_inff()};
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
  const RotatedHead<KeyDot> rotated(shape, query.vector,
                                    factors == nullptr ? nullptr : factors + shape.head_dim);
  query.scale = rotated.scale();
  rotated.round<true>(query.levels, query.level_sums);
}

HWY_FLATTEN void unrotate_result(const SegmentShape& shape, const Query& query, float* output) {
  const Floats d;
  transform_head(
      shape, [&](size_t at) { return hn::LoadU(d, query.weighted + at); }, query.weighted);
  const auto width = static_cast<float>(integer_segment::transform_width(shape));
  const FloatVector scale = hn::Set(d, 1 / (query.weight_sum * width));
  for_each_vector(shape.head_dim, [&](size_t at, size_t lanes) {
    store_first(hn::Mul(hn::LoadU(d, query.weighted + at), scale), d, output + at, lanes);
  });
}

}  // namespace lacuna::LACUNA_TIER
