#pragma once

#include <span>

#include "engine/runtime/arena.h"
#include "kernels/kernels.h"

namespace lacuna {

/// What one layer stores for each token.
struct KvShape {
  size_t heads;
  size_t head_dim;
  size_t window;  ///< The positions that a token sees, its own included. 0 is all.
};

/// The earliest position that the token at `position` attends to.
inline size_t first_seen(size_t window, size_t position) {
  return window == 0 || position < window ? 0 : position + 1 - window;
}

/// For each layer of a cache, the outlier channels of one KV head after the other.
using OutlierChannels = std::vector<std::vector<uint16_t>>;

/// One layer's part of a cache: a ring of blocks, each with a segment for every KV head.
struct LayerCache {
  SegmentShape shape;  ///< Of the first head.
  size_t heads;
  size_t window;
  size_t blocks;
  uint8_t* data;
  size_t block_stride;

  [[nodiscard]] SegmentShape shape_of(size_t head) const {
    return {shape.type, shape.head_dim, shape.outlier_channels + head * outlier_count(shape)};
  }
  /// The positions from `index` x 128 on. They replace those that are a whole ring earlier.
  [[nodiscard]] uint8_t* segment(size_t head, size_t index) const {
    return data + index % blocks * block_stride + head * segment_bytes(shape);
  }
  /// Of one segment of all the heads.
  [[nodiscard]] size_t block_bytes() const { return heads * segment_bytes(shape); }
};

struct CacheLimits {
  KvType type;
  size_t context;
  size_t batch;  ///< The most tokens that are stored before any of them attends.
  const OutlierChannels* outlier_channels = nullptr;  ///< For int8. They must outlive the cache.
};

/// The keys and values of one sequence. A layer with a window keeps only that and one batch.
///
/// Layers with equal rings lie together, as [block][layer][head]. So the part in use is a prefix of
/// their memory, and the rest is never touched, even where pages are huge.
class KvCache {
 public:
  KvCache(std::span<const KvShape> layers, CacheLimits limits, Arena& arena);

  /// Only layers that store keys and values are counted.
  [[nodiscard]] size_t layer_count() const { return parts_.size(); }
  [[nodiscard]] LayerCache layer(size_t index) const;

  /// Once the positions before `end` have been stored, the earliest one from which a sequence can
  /// still go on, other than 0. An earlier one would need keys that the rings have replaced.
  [[nodiscard]] size_t earliest_restart(size_t end) const;

  /// Takes the first `positions` from a cache of the same model and limits.
  void copy_start(const KvCache& source, size_t positions);

 private:
  struct Ring {
    size_t blocks;
    size_t widest_window = 0;
    uint64_t block_stride = 0;
    uint8_t* data = nullptr;
  };
  struct LayerPart {
    SegmentShape shape;
    size_t heads;
    size_t window;
    size_t ring;
    uint64_t offset;
  };

  std::vector<Ring> rings_;
  std::vector<LayerPart> parts_;
};

}  // namespace lacuna
