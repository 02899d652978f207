#pragma once

#include <span>
#include <vector>

#include "engine/cache/page_pool.h"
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

/// What a KeyBasis points to.
struct HeadBasis {
  std::vector<float> factors;
  std::vector<uint16_t> outliers;
};
/// [layer of the cache][KV head]
using KeyBases = std::vector<std::vector<HeadBasis>>;

struct CacheLimits {
  KvType type;
  size_t context;
  size_t batch;                     ///< The most tokens that are stored before any of them attends.
  const KeyBases* bases = nullptr;  ///< For integers. They must outlive the cache.
};

/// One layer's part of a cache: in each page of a table, a segment for every KV head.
struct LayerCache {
  SegmentShape shape;  ///< Without a basis.
  size_t heads;
  size_t window;
  const HeadBasis* bases;  ///< May be null.
  size_t table;
  size_t offset;
  const Page* pages;

  [[nodiscard]] SegmentShape shape_of(size_t head) const {
    if (bases == nullptr) return shape;
    const auto& [factors, outliers] = bases[head];
    return {shape.type,
            shape.head_dim,
            shape.outlier_room,
            {factors.data(), outliers.data(), outliers.size()}};
  }
  /// The positions from `index` x 128 on.
  [[nodiscard]] uint8_t* segment(size_t head, size_t index) const {
    return pages[index].get() + offset + head * segment_bytes(shape);
  }
};

/// The keys and values of one sequence, in pages of 128 positions (Kwon et al., 2023). A copy
/// shares them, until one of the two writes. A *restart* is a position from which the sequence can
/// go on.
class KvCache {
 public:
  /// The layers with one window have their pages together, since they drop them together.
  struct PageTable {
    size_t window;
    uint64_t page_bytes = 0;
    std::vector<Page> pages = {};  ///< Those that the window has left behind are null.

    [[nodiscard]] size_t first_page_seen(size_t position) const {
      return first_seen(window, position) / kSegmentPositions;
    }
  };

  /// It takes no page yet.
  KvCache(std::span<const KvShape> layers, CacheLimits limits, PagePool& pool);

  /// Only layers that store keys and values are counted.
  [[nodiscard]] size_t layer_count() const { return layers_.size(); }
  [[nodiscard]] LayerCache layer(size_t index) const;
  [[nodiscard]] std::span<const PageTable> tables() const { return tables_; }

  /// What it holds at most, with a full context.
  [[nodiscard]] uint64_t most_bytes() const;
  /// At most what it takes from the pool, on its way from `begin` to `end`.
  [[nodiscard]] uint64_t bytes_to_reach(size_t begin, size_t end) const;

  /// Drops the pages that windows no longer need, but for a restart from `kept`. A pass from
  /// `begin` to `end` follows. Returns the earliest restart that is left otherwise, or 0.
  size_t drop_unseen(size_t begin, size_t end, size_t kept);
  /// Makes the pages for these positions its own. If this throws, the earlier ones are unharmed.
  void reserve(size_t begin, size_t end);
  /// Gives a table a new page, whose contents the caller writes.
  std::span<uint8_t> renew_page(size_t table, size_t index);
  /// Drops all the pages of layers with a window.
  void drop_windows();
  /// Drops the pages after the first `count` positions.
  void truncate(size_t count);

 private:
  [[nodiscard]] size_t most_pages(const PageTable& table) const;

  CacheLimits limits_;
  PagePool* pool_;
  std::vector<PageTable> tables_;
  std::vector<LayerCache> layers_;  ///< Without their pages.
};

}  // namespace lacuna
