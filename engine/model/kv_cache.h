#pragma once

#include "engine/families/config.h"
#include "formats/base/pages.h"
#include "kernels/kernels.h"

namespace lacuna {

/// One layer's part of the cache.
struct LayerCache {
  SegmentShape shape;
  uint8_t* data;
  size_t segment_stride;

  /// Segment number `index` of a KV head.
  [[nodiscard]] uint8_t* segment(size_t head, size_t index) const {
    return data + index * segment_stride + head * segment_bytes(shape);
  }
};

/// Keys and values, as [segment][layer][head], so that the part in use is a prefix of the memory
/// and the rest is never touched.
class KvCache {
 public:
  KvCache(const ModelConfig& config, CacheType type, size_t layers, size_t positions)
      : shape_{type, config.head_dim},
        layer_bytes_(config.kv_heads * segment_bytes(shape_)),
        stride_(layers * layer_bytes_),
        pages_(Pages::allocate(memory_needed(config, type, layers, positions), "the KV cache")) {}

  static uint64_t memory_needed(const ModelConfig& config, CacheType type, size_t layers,
                                size_t positions) {
    return uint64_t{divide_up(positions, kSegmentPositions)} * layers * config.kv_heads *
           segment_bytes({type, config.head_dim});
  }

  [[nodiscard]] CacheType type() const { return shape_.type; }

  [[nodiscard]] LayerCache layer(size_t index) const {
    return {shape_, pages_.data() + index * layer_bytes_, stride_};
  }

  /// The memory that holds the first `positions`.
  [[nodiscard]] std::span<uint8_t> prefix(size_t positions) const {
    return {pages_.data(), divide_up(positions, kSegmentPositions) * stride_};
  }

 private:
  SegmentShape shape_;
  size_t layer_bytes_;
  size_t stride_;
  Pages pages_;
};

}  // namespace lacuna
