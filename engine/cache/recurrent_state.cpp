#include "engine/cache/recurrent_state.h"

#include <algorithm>

namespace lacuna {
namespace {

/// Each snapshot has its purpose, so that the frequent ones do not push out the others.
enum Purpose : size_t { kRecent, kFork, kOneEnding, kOtherEnding };

/// How often the recent snapshot is renewed in an answer without draft tokens.
constexpr size_t kRecentInterval = 64;

/// How far before a prompt's end a snapshot is taken. Another question about the same text differs
/// within the first. A chat's next turn may differ within the second, as templates drop a few
/// tokens from the end of an earlier turn's prompt.
constexpr size_t kEndings[] = {128, 8};

size_t index_of(const RecurrentState::Positions& positions, size_t position) {
  return static_cast<size_t>(std::ranges::find(positions, position) - positions.begin());
}

}  // namespace

std::vector<Page> RecurrentState::pages() const {
  std::vector<Page> pages(snapshots_.begin(), snapshots_.end());
  pages.push_back(current_);
  return pages;
}

uint64_t RecurrentState::missing_bytes() const {
  const auto is_missing = [](const Page& page) { return !page || is_shared(page); };
  return (std::ranges::count_if(snapshots_, is_missing) + (is_missing(current_) ? 1 : 0)) * bytes_;
}

size_t RecurrentState::latest_within(size_t count) const {
  if (bytes_ == 0) return count;
  size_t latest = position_ <= count ? position_ : 0;
  for (const size_t taken : taken_) {
    if (taken <= count) latest = std::max(latest, taken);
  }
  return latest;
}

void RecurrentState::return_to(size_t position) {
  if (bytes_ == 0) return;
  if (position == 0) {
    current_ = {};
  } else if (position != position_) {
    current_ = snapshots_[index_of(taken_, position)];
  }
  position_ = position;
  for (size_t index = 0; index < kSnapshots; ++index) {
    if (taken_[index] > position) taken_[index] = 0;
    if (taken_[index] == 0) snapshots_[index] = {};
  }
}

void RecurrentState::renew(size_t position, const Positions& snapshot_positions) {
  const auto page_for = [this](size_t own) { return own == 0 ? Page() : pool_->take(bytes()); };
  if (bytes_ == 0) return;
  current_ = page_for(position);
  std::ranges::transform(snapshot_positions, snapshots_.begin(), page_for);
  position_ = position;
  taken_ = snapshot_positions;
}

void RecurrentState::forget_snapshots() {
  snapshots_ = {};
  taken_ = {};
}

void RecurrentState::begin_pass(Pass pass) {
  if (bytes_ == 0) return;
  const auto keep_current = [&](size_t index) {
    snapshots_[index] = current_;
    taken_[index] = static_cast<uint32_t>(pass.begin);
  };
  // A pass of a prompt may be abandoned, which must cost no more than that pass.
  const bool is_due = pass.draft_tokens != 0
                          ? pass.end - pass.draft_tokens == pass.begin
                          : pass.end - pass.begin > 1 || pass.begin % kRecentInterval == 0;
  if (is_due) keep_current(kRecent);
  if (pass.fork != 0 && pass.fork == pass.begin) keep_current(kFork);
  planned_ = {};
  const auto plan = [&](size_t index, size_t position) {
    if (position <= pass.begin || position > pass.end || planned_snapshot(position) != nullptr) {
      return;
    }
    pool_->make_own(snapshots_[index], bytes(), false);
    planned_[index] = static_cast<uint32_t>(position);
    taken_[index] = 0;
  };
  plan(kFork, pass.fork);
  const auto age = [this](size_t index) { return std::max(planned_[index], taken_[index]); };
  // What is left over from wrong draft tokens is no prompt.
  for (const size_t distance : kEndings) {
    if (pass.draft_tokens != 0 || distance > pass.size) continue;
    plan(age(kOneEnding) <= age(kOtherEnding) ? kOneEnding : kOtherEnding, pass.size - distance);
  }
  if (pass.draft_tokens != 0) plan(kRecent, pass.end - pass.draft_tokens);
  pool_->make_own(current_, bytes(), true);
  position_ = 0;
}

float* RecurrentState::planned_snapshot(size_t position) const {
  const size_t index = index_of(planned_, position);
  return index == kSnapshots ? nullptr : snapshot(index);
}

void RecurrentState::end_pass(size_t position) {
  position_ = position;
  for (size_t index = 0; index < kSnapshots; ++index) {
    if (planned_[index] != 0) taken_[index] = planned_[index];
  }
}

}  // namespace lacuna
