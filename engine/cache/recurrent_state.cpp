#include "engine/cache/recurrent_state.h"

#include <algorithm>

namespace lacuna {
namespace {

/// Each snapshot has its purpose, so that the frequent ones do not push out the others.
enum Purpose : size_t { kRecent, kFork, kOneEnding, kOtherEnding };

/// How often the recent snapshot is renewed in an answer without draft tokens.
constexpr size_t kRecentInterval = 64;

/// Two questions under one system prompt may by chance open with the same words.
constexpr size_t kForkMargin = 8;

/// How far before a prompt's end a snapshot is taken. Another question about the same text differs
/// within the first. A chat's next turn may differ within the second, as templates drop a few
/// tokens from the end of an earlier turn's prompt.
constexpr size_t kEndings[] = {128, 8};

size_t index_of(const RecurrentState::Positions& positions, size_t position) {
  return static_cast<size_t>(std::ranges::find(positions, position) - positions.begin());
}

}  // namespace

RecurrentState::RecurrentState(uint64_t size, Arena& arena)
    : size_(static_cast<size_t>(size)), current_(arena.take<float>(size, "the recurrent state")) {
  for (float*& snapshot : snapshots_) snapshot = arena.take<float>(size, "the recurrent state");
}

size_t RecurrentState::latest_within(size_t count) const {
  if (size_ == 0) return count;
  size_t latest = position_ <= count ? position_ : 0;
  for (const size_t taken : taken_) {
    if (taken <= count) latest = std::max(latest, taken);
  }
  return latest;
}

const float* RecurrentState::numbers_at(size_t position) const {
  if (position == position_) return current_;
  return snapshots_[index_of(taken_, position)];
}

void RecurrentState::return_to(size_t position) {
  if (size_ != 0 && position != 0 && position != position_) {
    std::copy_n(numbers_at(position), size_, current_);
  }
  position_ = position;
  fork_ = 0;
  std::ranges::replace_if(
      taken_, [position](size_t taken) { return taken > position; }, 0);
}

void RecurrentState::copy_from(const RecurrentState& source, size_t position) {
  if (size_ != 0 && position != 0) std::copy_n(source.numbers_at(position), size_, current_);
  adopt(position, {});
}

void RecurrentState::adopt(size_t position, const Positions& snapshot_positions) {
  position_ = position;
  taken_ = snapshot_positions;
}

void RecurrentState::expect_fork(size_t position) {
  if (position <= position_ + kForkMargin) return;
  fork_ = std::min(fork_ != 0 ? fork_ : SIZE_MAX, position - kForkMargin);
}

void RecurrentState::begin_pass(Pass pass) {
  if (size_ == 0) return;
  // A pass of a prompt may be abandoned, which must cost no more than that pass.
  const bool is_due = pass.draft_tokens != 0
                          ? pass.end - pass.draft_tokens == pass.begin
                          : pass.end - pass.begin > 1 || pass.begin % kRecentInterval == 0;
  if (is_due && taken_[kRecent] != pass.begin) {
    std::copy_n(current_, size_, snapshots_[kRecent]);
    taken_[kRecent] = static_cast<uint32_t>(pass.begin);
  }
  position_ = 0;
  planned_ = {};
  const auto plan = [&](size_t index, size_t position) {
    if (position <= pass.begin || position > pass.end || planned_snapshot(position) != nullptr) {
      return;
    }
    planned_[index] = static_cast<uint32_t>(position);
    taken_[index] = 0;
  };
  plan(kFork, fork_);
  const auto age = [this](size_t index) { return std::max(planned_[index], taken_[index]); };
  // What is left over from wrong draft tokens is no prompt.
  for (const size_t distance : kEndings) {
    if (pass.draft_tokens != 0 || distance > pass.size) continue;
    plan(age(kOneEnding) <= age(kOtherEnding) ? kOneEnding : kOtherEnding, pass.size - distance);
  }
  if (pass.draft_tokens != 0) plan(kRecent, pass.end - pass.draft_tokens);
}

float* RecurrentState::planned_snapshot(size_t position) const {
  const size_t index = index_of(planned_, position);
  return index == kSnapshots ? nullptr : snapshots_[index];
}

void RecurrentState::end_pass(size_t position) {
  position_ = position;
  if (fork_ <= position) fork_ = 0;
  for (size_t index = 0; index < kSnapshots; ++index) {
    if (planned_[index] != 0) taken_[index] = planned_[index];
  }
}

}  // namespace lacuna
