#pragma once

#include <array>
#include <vector>

#include "engine/cache/page_pool.h"

namespace lacuna {

/// What the recurrent layers of one sequence remember. It cannot be rewound, so a few snapshots are
/// kept where a sequence is likely to go on from again. A *position* here counts the tokens that a
/// state has taken in. The one at 0 needs no snapshot. Each state is a page, which a copy shares.
class RecurrentState {
 public:
  /// The tokens from `begin` to `end` of a sequence that has `size`.
  struct Pass {
    size_t begin;
    size_t end;
    size_t size;
    size_t draft_tokens;  ///< The last so many before `end` may well be taken back.
    size_t fork;          ///< Other texts are likely to go on from here.
  };
  static constexpr size_t kSnapshots = 4;
  /// Of each snapshot. One at 0 holds nothing.
  using Positions = std::array<uint32_t, kSnapshots>;

  /// It takes no page yet.
  RecurrentState(uint64_t size, PagePool& pool) : bytes_(size * sizeof(float)), pool_(&pool) {}

  /// Of one state: 0 for a model without recurrent layers.
  [[nodiscard]] size_t bytes() const { return static_cast<size_t>(bytes_); }
  [[nodiscard]] float* current() const { return reinterpret_cast<float*>(current_.get()); }
  [[nodiscard]] float* snapshot(size_t index) const {
    return reinterpret_cast<float*>(snapshots_[index].get());
  }
  [[nodiscard]] const Positions& snapshot_positions() const { return taken_; }
  /// Some may be null, or the same.
  [[nodiscard]] std::vector<Page> pages() const;

  [[nodiscard]] uint64_t most_bytes() const { return (1 + kSnapshots) * bytes_; }
  /// At most what it will yet take from the pool.
  [[nodiscard]] uint64_t missing_bytes() const;

  /// The latest position up to `count` from which the state can go on.
  [[nodiscard]] size_t latest_within(size_t count) const;
  /// Returns to such a position, and forgets all later ones.
  void return_to(size_t position);
  /// Takes new pages for these positions, whose contents the caller writes.
  void renew(size_t position, const Positions& snapshot_positions);
  void forget_snapshots();

  /// Chooses the snapshots that the pass takes. Until it ends, those and the current state are
  /// void. If this throws, only snapshots may be lost.
  void begin_pass(Pass pass);
  /// Where the pass must copy the state at a position, or null.
  [[nodiscard]] float* planned_snapshot(size_t position) const;
  void end_pass(size_t position);

 private:
  uint64_t bytes_;
  PagePool* pool_;
  Page current_;
  size_t position_ = 0;
  std::array<Page, kSnapshots> snapshots_;
  Positions taken_{};
  Positions planned_{};
};

}  // namespace lacuna
