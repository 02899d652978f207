#include "engine/compress/quick/prune_once.h"

#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

/// For each column of a group, 1 in the rows that keep it.
using GroupMask = std::array<Lanes, kMaxGroupWidth>;

void choose_mask(std::span<const Lanes> group, const float* costs, uint32_t keep, GroupMask& mask) {
  GroupMask scores;
  for (size_t i = 0; i < group.size(); ++i) scores[i] = group[i].square() * costs[i];
  for (size_t i = 0; i < group.size(); ++i) {
    for (Index lane = 0; lane < Lanes::SizeAtCompileTime; ++lane) {
      uint32_t rank = 0;
      for (size_t other = 0; other < i; ++other)
        rank += scores[other][lane] >= scores[i][lane] ? 1U : 0U;
      for (size_t other = i + 1; other < group.size(); ++other)
        rank += scores[other][lane] > scores[i][lane] ? 1U : 0U;
      mask[i][lane] = rank < keep ? 1 : 0;
    }
  }
}

void prune_band(Band& band, size_t cols, Pattern pattern, const Feedback& feedback,
                const Kernels& kernels, Band& kept) {
  GroupMask mask;
  feedback.sweep(band, kernels, [&](size_t first, BlockFeedback within) {
    for (size_t col = first + kFeedbackCols; col-- > first;) {
      if (col >= cols) {
        band[col].setZero();
        continue;
      }
      const size_t place = col % pattern.m;
      if (place + 1 == pattern.m || col + 1 == cols) {
        choose_mask({&band[col - place], place + 1}, &feedback.costs()[col - place], pattern.n,
                    mask);
      }
      kept[col] = band[col] * mask[place];
      band[col] -= kept[col];
      for (size_t to = first; to < col; ++to) {
        band[to] += within.carry(col - first, to - first) * band[col];
      }
    }
  });
}

}  // namespace

Matrix prune_once(const Tensor& weights, Pattern pattern, const Feedback& feedback,
                  Backend& backend) {
  Matrix pruned(weights.rows, weights.cols);
  backend.pool.for_ranges(weights.rows, kBandRows, [&](size_t begin, size_t end, size_t) {
    Band band(feedback.cols());
    Band kept(weights.cols);
    for (size_t first_row = begin; first_row < end; first_row += kBandRows) {
      read_band(weights, first_row, band);
      prune_band(band, weights.cols, pattern, feedback, backend.kernels, kept);
      for (size_t row = first_row; row < std::min(end, first_row + kBandRows); ++row) {
        std::ranges::transform(kept, row_of(pruned, row).begin(), [&](const Lanes& column) {
          return column[static_cast<Index>(row - first_row)];
        });
      }
    }
  });
  return pruned;
}

}  // namespace lacuna
