// Error feedback, as in GPTQ: the columns are settled from the last to the first, and those that
// are still free make up for the error of each, as far as the input's channels are correlated.
#pragma once

#include "engine/compress/quick/band.h"
#include "engine/compress/quick/moments.h"

namespace lacuna {

constexpr size_t kFeedbackCols = kOuterSize;

/// The feedback within a block of kFeedbackCols columns.
struct BlockFeedback {
  /// How much of the error of column `from` is added to an earlier one.
  [[nodiscard]] float carry(size_t from, size_t to) const {
    return carries[from * kFeedbackCols + to];
  }

  const float* carries;  ///< Null if there are none.
  const float* costs;    ///< Of each column's squared error, once the others have made up for it.
};

class Feedback {
 public:
  /// None, for so many columns.
  explicit Feedback(size_t cols) : costs_(cols, 1), blocks_(cols / kFeedbackCols) {}
  /// Within each window of the moments. With factors, it is for the rotated basis.
  Feedback(const Moments& moments, const Vector* factors, Backend& backend);
  /// For rotated rows as a whole, from moments that are already damped.
  Feedback(const Matrix& moments, const Vector& factors, Backend& backend);

  [[nodiscard]] size_t cols() const { return costs_.size(); }
  [[nodiscard]] std::span<const float> costs() const { return costs_; }

  /// Calls `settle(first_col, feedback)` for each block, from the last one on, once the later
  /// blocks' errors have been added to it. That must leave the block's own errors in the band.
  void sweep(Band& band, const Kernels& kernels,
             const std::function<void(size_t first_col, BlockFeedback feedback)>& settle) const;

 private:
  void add_window(Matrix moments, const Vector* factors, Backend& backend);

  std::vector<float> costs_;
  /// For each block: the carries into it, from its own columns and from the later ones of its
  /// window.
  std::vector<std::vector<float>> blocks_;
};

}  // namespace lacuna
