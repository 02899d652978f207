#include "engine/cache/kv_cache.h"

#include <algorithm>

namespace lacuna {
namespace {

size_t pages_for(size_t positions) { return divide_up(positions, kSegmentPositions); }

}  // namespace

KvCache::KvCache(std::span<const KvShape> layers, CacheLimits limits, PagePool& pool)
    : limits_(limits), pool_(&pool) {
  for (const KvShape& layer : layers) {
    auto table = std::ranges::find(tables_, layer.window, &PageTable::window);
    if (table == tables_.end()) table = tables_.insert(table, {layer.window});
    SegmentShape shape{limits.type, layer.head_dim};
    std::span<const HeadBasis> bases;
    if (limits.bases != nullptr) bases = (*limits.bases)[layers_.size()];
    for (const HeadBasis& basis : bases) {
      shape.outlier_room = std::max(shape.outlier_room, basis.outliers.size());
    }
    layers_.push_back({shape, layer.heads, layer.window, bases.data(),
                       static_cast<size_t>(table - tables_.begin()),
                       static_cast<size_t>(table->page_bytes), nullptr});
    table->page_bytes += uint64_t{layer.heads} * segment_bytes(shape);
  }
}

LayerCache KvCache::layer(size_t index) const {
  LayerCache layer = layers_[index];
  layer.pages = tables_[layer.table].pages.data();
  return layer;
}

/// A window and a batch, and the window of the kept restart. Neither need start with a page.
size_t KvCache::most_pages(const PageTable& table) const {
  const size_t all = pages_for(limits_.context);
  if (table.window == 0 || table.window >= limits_.context) return all;
  return std::min(all, pages_for(table.window + limits_.batch) + pages_for(table.window) + 2);
}

uint64_t KvCache::most_bytes() const {
  uint64_t bytes = 0;
  for (const PageTable& table : tables_) bytes += most_pages(table) * table.page_bytes;
  return bytes;
}

uint64_t KvCache::bytes_to_reach(size_t begin, size_t end) const {
  const auto is_own = [](const Page& page) { return page && !is_shared(page); };
  uint64_t bytes = 0;
  for (const PageTable& table : tables_) {
    size_t missing = 0;
    for (size_t index = begin / kSegmentPositions; index < pages_for(end); ++index) {
      missing += index < table.pages.size() && is_own(table.pages[index]) ? 0 : 1;
    }
    if (table.window != 0) {
      const auto own = static_cast<size_t>(std::ranges::count_if(table.pages, is_own));
      missing = std::min(missing, most_pages(table) - std::min(most_pages(table), own));
    }
    bytes += missing * table.page_bytes;
  }
  return bytes;
}

size_t KvCache::drop_unseen(size_t begin, size_t end, size_t kept) {
  // So the last batch's worth of tokens can be rewound, however they came.
  const size_t restart = std::min(begin, end - std::min(end, limits_.batch));
  size_t earliest = 0;
  for (PageTable& table : tables_) {
    const size_t first = table.first_page_seen(restart);
    for (size_t index = 0; index < first; ++index) {
      if (index < table.first_page_seen(kept) || index >= pages_for(kept)) table.pages[index] = {};
    }
    if (first != 0) earliest = std::max(earliest, first * kSegmentPositions + table.window - 1);
  }
  return earliest;
}

void KvCache::reserve(size_t begin, size_t end) {
  for (PageTable& table : tables_) {
    table.pages.resize(std::max(table.pages.size(), pages_for(end)));
    for (size_t index = begin / kSegmentPositions; index < pages_for(end); ++index) {
      pool_->make_own(table.pages[index], static_cast<size_t>(table.page_bytes),
                      index * kSegmentPositions < begin);
    }
  }
}

std::span<uint8_t> KvCache::renew_page(size_t table, size_t index) {
  std::vector<Page>& pages = tables_[table].pages;
  pages.resize(std::max(pages.size(), index + 1));
  const auto bytes = static_cast<size_t>(tables_[table].page_bytes);
  pages[index] = pool_->take(bytes);
  return {pages[index].get(), bytes};
}

void KvCache::drop_windows() {
  for (PageTable& table : tables_) {
    if (table.window != 0) table.pages.clear();
  }
}

void KvCache::truncate(size_t count) {
  for (PageTable& table : tables_) table.pages.resize(pages_for(count));
}

}  // namespace lacuna
