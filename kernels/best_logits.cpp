#include "kernels/best_logits.h"

#include <algorithm>
#include <limits>

namespace lacuna {
namespace {

using Entry = BestLogits::Entry;

constexpr auto kIsBetter = [](const Entry& left, const Entry& right) {
  return left.value != right.value ? left.value > right.value : left.token < right.token;
};

/// Keeps the best `count` in a heap, with the worst of them at its front.
void offer(std::vector<Entry>& heap, size_t count, Entry entry) {
  if (entry.value == -HUGE_VALF) return;
  if (heap.size() == count) {
    if (!kIsBetter(entry, heap.front())) return;
    std::ranges::pop_heap(heap, kIsBetter);
    heap.pop_back();
  }
  heap.push_back(entry);
  std::ranges::push_heap(heap, kIsBetter);
}

}  // namespace

std::vector<Entry>& BestLogits::find(std::span<const float> logits, size_t count, float reach,
                                     const Settle& settle) {
  best_.clear();
  if (count != 0 && !search(logits, count, reach, settle)) search(logits, count, reach, nullptr);
  std::ranges::sort(best_, kIsBetter);
  return best_;
}

bool BestLogits::search(std::span<const float> logits, size_t count, float reach,
                        const Settle& settle) {
  tops_.resize(divide_up(logits.size(), kLogitGroup));
  kernels_->group_maxima(logits.data(), logits.size(), tops_.data());
  best_.clear();
  float top = -HUGE_VALF;
  // What a logit must reach in order to count.
  float mark = std::numeric_limits<float>::lowest();
  const auto take_batch = [&] {
    if (settle && !settle(batch_)) return false;
    for (const uint32_t group : batch_) {
      tops_[group] = -HUGE_VALF;
      const size_t end = std::min((size_t{group} + 1) * kLogitGroup, logits.size());
      for (size_t token = group * kLogitGroup; token < end; ++token) {
        offer(best_, count, {logits[token], static_cast<int32_t>(token)});
        top = std::max(top, logits[token]);
      }
    }
    mark = std::max({mark, top - reach, best_.size() == count ? best_.front().value : mark});
    batch_.clear();
    return true;
  };

  // The likeliest groups set a first mark, which few others reach.
  constexpr size_t kFewGroups = 4;
  const size_t likeliest = reach == HUGE_VALF ? std::max(count, kFewGroups) : kFewGroups;
  groups_.clear();
  for (size_t group = 0; group < tops_.size(); ++group) {
    offer(groups_, likeliest, {tops_[group], static_cast<int32_t>(group)});
  }
  batch_.clear();
  for (const Entry& group : groups_) batch_.push_back(group.token);
  if (!take_batch()) return false;

  groups_.clear();
  for (size_t group = 0; group < tops_.size(); ++group) {
    if (tops_[group] >= mark) groups_.push_back({tops_[group], static_cast<int32_t>(group)});
  }
  // The mark rises most at the start, so the batches are small there.
  auto next = groups_.begin();
  for (ptrdiff_t size = 4 * kFewGroups; next != groups_.end(); size *= 2) {
    const auto end = next + std::min(size, groups_.end() - next);
    std::nth_element(next, end, groups_.end(), kIsBetter);
    for (; next != end; ++next) batch_.push_back(next->token);
    if (!take_batch()) return false;
    const auto is_below = [mark](const Entry& group) { return group.value < mark; };
    const ptrdiff_t done = next - groups_.begin();
    groups_.erase(std::remove_if(next, groups_.end(), is_below), groups_.end());
    next = groups_.begin() + done;
  }
  return true;
}

}  // namespace lacuna
