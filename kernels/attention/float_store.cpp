#include "formats/weights/half.h"
#include "kernels/prefetch.h"
#include "kernels/unpack/widen.h"

namespace lacuna::LACUNA_TIER {
namespace {

/// Writes fp16 numbers `stride` numbers apart.
template <class D>
HWY_INLINE void narrow(D d, const float* numbers, size_t count, uint8_t* target, size_t stride) {
  const hn::Rebind<uint16_t, D> halves;
  const auto limit = hn::Set(d, kLargestFp16);
  for_each_vector(count, [&](size_t offset, size_t lanes) {
    const auto x = load_first(d, numbers + offset, lanes);
    // By comparison, so that a NaN stays one.
    const auto clamped = hn::IfThenElse(hn::Gt(hn::Abs(x), limit), hn::CopySign(limit, x), x);
    uint16_t bits[kLanes];
    hn::StoreU(hn::BitCast(halves, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), clamped)), halves,
               bits);
    if (stride == 1)
      return static_cast<void>(__builtin_memcpy(target + 2 * offset, bits, 2 * lanes));
    for (size_t i = 0; i < lanes; ++i) {
      __builtin_memcpy(target + 2 * (offset + i) * stride, bits + i, 2);
    }
  });
}

}  // namespace

HWY_FLATTEN void store_floats(const SegmentShape& shape, uint8_t* segment, size_t position,
                              const float* key, const float* value) {
  // Without the instruction, Highway 1.0.3 truncates where it should round.
  if (shape.type != KvType::fp16 || !kHasFp16) {
    return portable::kFloatAttention.store(shape, segment, position, key, value);
  }
  const size_t values = shape.head_dim * kSegmentPositions;
  // Each channel of a key is in a cache line of its own, and stores would fetch those one by one.
  for (size_t at = position; at < values; at += kSegmentPositions) prefetch(segment, 2 * at);
  narrow(Floats(), key, shape.head_dim, segment + 2 * position, kSegmentPositions);
  uint8_t* row = segment + 2 * float_segment::value_index(shape, position, 0);
  narrow(Floats(), value, shape.head_dim, row, 1);
  // The page may have held anything.
  __builtin_memset(row + 2 * shape.head_dim, 0, 2 * (padded_dim(shape) - shape.head_dim));
}

}  // namespace lacuna::LACUNA_TIER
