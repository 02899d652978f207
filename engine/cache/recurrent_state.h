#pragma once

#include <array>
#include <span>

#include "engine/runtime/arena.h"

namespace lacuna {

/// What the recurrent layers of one sequence remember. It cannot be rewound, so a few snapshots are
/// kept where a sequence is likely to go on from again. A *position* here counts the tokens that a
/// state has taken in. The one at 0 needs no snapshot.
class RecurrentState {
 public:
  /// The tokens from `begin` to `end` of a sequence that has `size`.
  struct Pass {
    size_t begin;
    size_t end;
    size_t size;
    size_t draft_tokens;  ///< The last so many before `end` may well be taken back.
  };
  static constexpr size_t kSnapshots = 4;
  /// Of each snapshot. One at 0 holds nothing.
  using Positions = std::array<uint32_t, kSnapshots>;

  RecurrentState(uint64_t size, Arena& arena);

  /// In floats: 0 for a model without recurrent layers.
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] float* current() const { return current_; }
  [[nodiscard]] float* snapshot(size_t index) const { return snapshots_[index]; }
  [[nodiscard]] const Positions& snapshot_positions() const { return taken_; }

  /// The latest position up to `count` from which the state can go on.
  [[nodiscard]] size_t latest_within(size_t count) const;
  /// Returns to such a position, and forgets all later ones.
  void return_to(size_t position);
  /// Becomes the state that another has for such a position.
  void copy_from(const RecurrentState& source, size_t position);
  /// Says what the caller has written into the current state, and into each snapshot.
  void adopt(size_t position, const Positions& snapshot_positions);

  /// Asks for a snapshot near the end of a start that other texts share. The shortest counts.
  void expect_fork(size_t position);

  /// Chooses the snapshots that the pass takes. Until it ends, those and the current state are
  /// void.
  void begin_pass(Pass pass);
  /// Where the pass must copy the state at a position, or null.
  [[nodiscard]] float* planned_snapshot(size_t position) const;
  void end_pass(size_t position);

 private:
  [[nodiscard]] const float* numbers_at(size_t position) const;

  size_t size_;
  float* current_;
  size_t position_ = 0;
  std::array<float*, kSnapshots> snapshots_{};
  Positions taken_{};
  Positions planned_{};
  size_t fork_ = 0;
};

}  // namespace lacuna
