// The kernels of attention, and the layout of the KV cache that they read. The cache of one head is
// a list of *segments*, each of 128 positions.
#pragma once

#include "formats/base/rounding.h"
#include "formats/weights/kv_types.h"

namespace lacuna {

/// How a kernel asks the memory for its data. Some CPUs read a third faster from 8 pages at once,
/// and others slower. The results are the same.
enum class Fetching : uint8_t { in_order, interleaved };

constexpr size_t kSegmentPositions = 128;
constexpr size_t kMaxHeadDim = 1024;

/// What is done to a head's keys and queries before they are rotated and rounded. Their products
/// stay as they are.
struct KeyBasis {
  /// [2][head_dim]: for the keys, and then for the queries. Those of outliers are 0. Null is all 1.
  const float* factors = nullptr;
  /// The channels that stay floats, since they would leave the others only a few levels.
  const uint16_t* outliers = nullptr;
  size_t outlier_count = 0;
};

struct SegmentShape {
  KvType type;
  size_t head_dim;
  size_t outlier_room = 0;  ///< This and the basis count only for integers.
  KeyBasis basis = {};
};

static constexpr size_t padded_dim(const SegmentShape& shape) {
  return round_up(shape.head_dim, info(shape.type).is_integer ? 32 : 16);
}

/// The keys [head_dim][128], so that lanes are positions, and then the values [128][padded_dim].
namespace float_segment {

static constexpr size_t key_index(size_t position, size_t channel) {
  return channel * kSegmentPositions + position;
}

static constexpr size_t value_index(const SegmentShape& shape, size_t position, size_t channel) {
  return shape.head_dim * kSegmentPositions + position * padded_dim(shape) + channel;
}

}  // namespace float_segment

/// Each key and each value is padded, goes through a Hadamard transform, and is rounded to levels
/// within +-127 under a scale of its own. Four levels that a dot product adds up lie together.
namespace integer_segment {

/// x86 multiplies unsigned bytes by signed ones, and ARM two of one kind. The softmax's weights are
/// unsigned and the queries signed, so this much is added to each stored level.
#if defined(__x86_64__)
constexpr int kKeyOffset = 128;
#else
constexpr int kKeyOffset = 0;
#endif
constexpr int kValueOffset = 128 - kKeyOffset;

/// The transforms lie side by side, each as wide as the largest power of two that divides the
/// padded width. They are not normalized.
static constexpr size_t transform_width(const SegmentShape& shape) {
  return padded_dim(shape) & (0 - padded_dim(shape));
}

/// The keys are [padded_dim / 4][128][4].
static constexpr size_t key_index(size_t position, size_t channel) {
  return (channel / 4 * kSegmentPositions + position) * 4 + channel % 4;
}

/// The values are [padded_dim / 32][128 / 4][32][4].
static constexpr size_t value_index(size_t position, size_t channel) {
  return channel / 32 * 32 * kSegmentPositions + (position / 4 * 32 + channel % 32) * 4 +
         position % 4;
}

/// The parts in their order, as offsets in bytes.
struct Parts {
  size_t key_scales;    ///< float[128], after the keys.
  size_t value_scales;  ///< float[128]. One is infinite if its key or its value is not finite.
  size_t values;
  size_t outliers;  ///< fp16 [outlier_room][128]
  size_t end;
};

static constexpr Parts parts_of(const SegmentShape& shape) {
  constexpr size_t kScales = kSegmentPositions * sizeof(float);
  const size_t levels = kSegmentPositions * padded_dim(shape);
  const size_t outliers = 2 * (levels + kScales);
  return {levels, levels + kScales, levels + 2 * kScales, outliers,
          outliers + shape.outlier_room * kSegmentPositions * sizeof(uint16_t)};
}

/// A query's rounding error shifts the scores of neighbouring keys alike, so it counts most where
/// the weights do. For the segments of its last few positions, it is rounded too, to steps that are
/// so many times as fine. Without that, Granite-350M's divergence is over 0.001.
constexpr float kFineSteps = 127;
static constexpr bool takes_fine_levels(size_t segment_first, size_t query_end) {
  return query_end < segment_first + kSegmentPositions + 16;
}

/// Smaller numbers count as zeros, so that no product of scales is subnormal.
constexpr float kNegligible = 1e-20F;

/// A segment's values are skipped if its weights add up to less than a level of 255, shared among
/// all the segments that the query sees. So all that is skipped is less than that level.
static constexpr bool rounds_to_nothing(float weight, float earlier_weight, size_t positions) {
  const auto segments = static_cast<float>(divide_up(positions, kSegmentPositions));
  return weight * segments * 255 < earlier_weight;
}

}  // namespace integer_segment

static constexpr size_t segment_bytes(const SegmentShape& shape) {
  if (info(shape.type).is_integer) return integer_segment::parts_of(shape).end;
  return kSegmentPositions * (shape.head_dim + padded_dim(shape)) * info(shape.type).bits / 8;
}

/// So many queries share the work of reading a segment.
constexpr size_t kQueriesAtOnce = 96;

struct Segment {
  const SegmentShape& shape;
  const uint8_t* bytes;
  size_t first;                   ///< Its first position in the sequence.
  float* scratch;                 ///< [kQueriesAtOnce][padded_dim]
  const uint8_t* next = nullptr;  ///< The one that is likely to be read after it.
  Fetching fetching = Fetching::in_order;
};

/// One head of one token, with its online softmax over the segments so far. That starts as zeros.
struct Query {
  const float* vector;  ///< [head_dim]
  size_t first;         ///< It sees the positions [first, end) of its sequence.
  size_t end;
  float* weighted;   ///< [padded_dim]: the sum of weight x value.
  float weight_sum;  ///< A weight is exp(score - top_score); in integers the base is 2.
  float top_score;
  // For integers, `prepare` writes the rest.
  int8_t* levels;  ///< [2][padded_dim]: its levels, and then those of what they leave.
  float scale;
  int32_t level_sums[2];
};

/// For one kind of cache. A score is query . key / sqrt(head_dim).
struct AttentionKernels {
  /// Numbers beyond fp16's range are clamped where they are stored as that.
  void (*store)(const SegmentShape& shape, uint8_t* segment, size_t position, const float* key,
                const float* value);
  /// Null if the queries are used as they are.
  void (*prepare)(const SegmentShape& shape, Query& query);
  /// Adds a segment to at most kQueriesAtOnce queries, each of which sees some of it.
  void (*attend)(const Segment& segment, Query* queries, size_t count);
  /// Each part has attended to one segment. Its total gets the bits that `attend` would give it.
  void (*merge)(const SegmentShape& shape, const Query* parts, Query* totals, size_t count);
  /// Writes the `head_dim` numbers of the result. It may change `weighted`.
  void (*finish)(const SegmentShape& shape, const Query& query, float* output);
};

}  // namespace lacuna
