#include "engine/cache/kv_cache.h"

#include <algorithm>

namespace lacuna {

KvCache::KvCache(std::span<const KvShape> layers, CacheLimits limits, Arena& arena) {
  for (const KvShape& layer : layers) {
    const size_t window = std::min(layer.window == 0 ? SIZE_MAX : layer.window, limits.context);
    const size_t blocks =
        divide_up(std::min(window - 1 + limits.batch, limits.context), kSegmentPositions);
    auto ring = std::ranges::find(rings_, blocks, &Ring::blocks);
    if (ring == rings_.end()) ring = rings_.insert(ring, {blocks});
    SegmentShape shape{limits.type, layer.head_dim};
    if (limits.outlier_channels != nullptr) {
      shape.outlier_channels = (*limits.outlier_channels)[parts_.size()].data();
    }
    parts_.push_back({shape, layer.heads, layer.window, static_cast<size_t>(ring - rings_.begin()),
                      ring->block_stride});
    ring->block_stride += uint64_t{layer.heads} * segment_bytes(shape);
    ring->widest_window = std::max(ring->widest_window, window);
  }
  for (Ring& ring : rings_) {
    ring.data = arena.take<uint8_t>(ring.blocks * ring.block_stride, "the KV cache");
  }
}

LayerCache KvCache::layer(size_t index) const {
  const LayerPart& part = parts_[index];
  const Ring& ring = rings_[part.ring];
  return {part.shape,
          part.heads,
          part.window,
          ring.blocks,
          ring.data + part.offset,
          static_cast<size_t>(ring.block_stride)};
}

size_t KvCache::earliest_restart(size_t end) const {
  size_t earliest = 0;
  for (const Ring& ring : rings_) {
    const size_t capacity = ring.blocks * kSegmentPositions;
    if (end > capacity) earliest = std::max(earliest, end - capacity + ring.widest_window - 1);
  }
  return earliest;
}

void KvCache::copy_start(const KvCache& source, size_t positions) {
  for (size_t i = 0; i < rings_.size(); ++i) {
    const size_t blocks = std::min(divide_up(positions, kSegmentPositions), rings_[i].blocks);
    std::copy_n(source.rings_[i].data, blocks * rings_[i].block_stride, rings_[i].data);
  }
}

}  // namespace lacuna
