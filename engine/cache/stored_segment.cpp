#include "engine/cache/stored_segment.h"

#include <array>
#include <span>

#include "formats/weights/codec.h"

namespace lacuna {

void blank_other_positions(const Kernels& kernels, const SegmentShape& shape, uint8_t* segment,
                           size_t first, size_t end) {
  static constexpr std::array<float, kMaxHeadDim> kZeros{};
  for (size_t at = 0; at < kSegmentPositions; ++at) {
    if (at >= first && at < end) continue;
    attention_of(kernels, shape.type).store(shape, segment, at, kZeros.data(), kZeros.data());
  }
}

void flip_offsets(const SegmentShape& shape, uint8_t* segment) {
  if (!info(shape.type).is_integer) return;
  const integer_segment::Parts parts = integer_segment::parts_of(shape);
  uint8_t* levels = segment + (integer_segment::kKeyOffset != 0 ? 0 : parts.values);
  for (uint8_t& level : std::span(levels, kSegmentPositions * padded_dim(shape))) level ^= 128;
}

void convert_from_fp16(const Kernels& kernels, const uint8_t* source, const SegmentShape& shape,
                       uint8_t* segment) {
  const SegmentShape stored{KvType::fp16, shape.head_dim};
  std::array<float, kMaxHeadDim> key{};
  std::array<float, kMaxHeadDim> value{};
  for (size_t at = 0; at < kSegmentPositions; ++at) {
    for (size_t i = 0; i < shape.head_dim; ++i) {
      key[i] = decode_float<Dtype::fp16>(source, float_segment::key_index(at, i));
      value[i] = decode_float<Dtype::fp16>(source, float_segment::value_index(stored, at, i));
    }
    attention_of(kernels, shape.type).store(shape, segment, at, key.data(), value.data());
  }
}

}  // namespace lacuna
