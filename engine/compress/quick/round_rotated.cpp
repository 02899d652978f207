#include "engine/compress/quick/round_rotated.h"

#include "engine/compress/quick/rotation.h"

namespace lacuna {
namespace {

using rotated::kBlockCols;
using rotated::kTileRows;
static_assert(kBlockCols == kFeedbackCols && kBandRows % kTileRows == 0);

/// Rounds one band, a block at a time.
class BandRounder {
 public:
  BandRounder(const rotated::Format& format, const rotated::Writer& writer, size_t first_row,
              size_t rows)
      : format_(format), writer_(writer), first_row_(first_row), rows_(rows) {}

  [[nodiscard]] Lanes usual_scales(const Band& band) const {
    Lanes squares = Lanes::Zero();
    Lanes largest = Lanes::Zero();
    for (const Lanes& column : band) largest = largest.max(column.abs());
    // Relative to the largest weight, no square overflows or vanishes.
    const Lanes inverse = (largest + 1e-30F).inverse();
    for (const Lanes& column : band) squares += (column * inverse).square();
    const Lanes deviation = (squares / static_cast<float>(band.size())).sqrt() * largest;
    // A rotated row is nearly normal, unless some of its transforms are larger than others.
    const Lanes reach = rotated::has_sub_scales(format_)
                            ? Lanes((format_.reach * deviation).max(0.75F * largest))
                            : largest;
    const float top = std::ranges::max(format_.sub_scales);
    return reach / (top * -lowest_) + 1e-30F;
  }

  /// Writes the band, and returns the cost of each row's errors in its squared scale.
  Lanes round(Band& band, const Lanes& scales, const Feedback& feedback, const Kernels& kernels) {
    for_each_tile([&](size_t row, Index lane) { writer_.write_scales(row, &scales[lane]); });
    const Lanes inverse_scales = scales.inverse();
    for (Lanes& column : band) column *= inverse_scales;
    Lanes cost = Lanes::Zero();
    feedback.sweep(band, kernels, [&](size_t first_col, BlockFeedback within) {
      cost += settle(first_col / kBlockCols, &band[first_col], within);
    });
    return cost;
  }

  /// Each scale leads to other errors, by chance as much as by its size.
  Lanes best_scales(const Band& band, size_t tries, const Feedback& feedback,
                    const Kernels& kernels) {
    constexpr float kLowest = 0.85F;
    constexpr float kRange = 0.35F;
    const Lanes usual = usual_scales(band);
    Lanes best = usual;
    Lanes least = Lanes::Constant(INFINITY);
    for (size_t index = 0; index < tries; ++index) {
      const float stretch =
          kLowest + kRange * static_cast<float>(index) / static_cast<float>(tries);
      Band copy = band;
      const Lanes cost = stretch * stretch * round(copy, stretch * usual, feedback, kernels);
      best = (cost < least).select(stretch * usual, best);
      least = least.min(cost);
    }
    return best;
  }

 private:
  /// Tries each sub-scale with its feedback, since that changes the weights that follow. Leaves the
  /// errors in `block`, and returns their cost.
  Lanes settle(size_t index, Lanes* block, BlockFeedback feedback) {
    Lanes choices = Lanes::Zero();
    Lanes sub_scales = Lanes::Ones();
    Lanes least = Lanes::Constant(INFINITY);
    for (size_t choice = 0; rotated::has_sub_scales(format_) && choice < 16; ++choice) {
      const auto sub_scale = static_cast<float>(format_.sub_scales[choice]);
      if (sub_scale == 0) continue;
      const Lanes cost = round_block(block, Lanes::Constant(sub_scale), feedback);
      choices = (cost < least).select(static_cast<float>(choice), choices);
      sub_scales = (cost < least).select(sub_scale, sub_scales);
      least = least.min(cost);
    }
    Lanes cost = round_block(block, sub_scales, feedback);
    std::ranges::copy(errors_, block);
    for_each_tile([&](size_t row, Index lane) { write_block(row, lane, index, choices); });
    return cost;
  }

  /// Fills in `levels_` and `errors_`, and returns the cost of those.
  Lanes round_block(const Lanes* block, const Lanes& sub_scales, BlockFeedback feedback) {
    // Floats of this size are whole numbers, so the sum rounds.
    constexpr float kRounder = 0x1.8p23F;
    const Lanes inverse = sub_scales.inverse();
    Lanes cost = Lanes::Zero();
    for (size_t col = kBlockCols; col-- > 0;) {
      Lanes weights = block[col];
      for (size_t from = col + 1; feedback.carries != nullptr && from < kBlockCols; ++from) {
        weights += feedback.carry(from, col) * errors_[from];
      }
      levels_[col] = ((weights * inverse).max(lowest_).min(-lowest_ - 1) + kRounder) - kRounder;
      errors_[col] = weights - levels_[col] * sub_scales;
      cost += feedback.costs[col] * errors_[col].square();
    }
    return cost;
  }

  void write_block(size_t row, Index first_lane, size_t index, const Lanes& choices) const {
    rotated::Block block;
    for (size_t lane = 0; lane < kTileRows; ++lane) {
      block.choices[lane] = static_cast<uint8_t>(choices[first_lane + static_cast<Index>(lane)]);
    }
    for (size_t col = 0; col < kBlockCols; ++col) {
      Eigen::Array<int32_t, kTileRows, 1>::Map(block.levels[col].data()) =
          levels_[col].segment<kTileRows>(first_lane).cast<int32_t>();
    }
    writer_.write_block(row, index, block);
  }

  template <class Visit>
  void for_each_tile(const Visit& visit) const {
    for (size_t lane = 0; lane < kBandRows && first_row_ + lane < rows_; lane += kTileRows) {
      visit(first_row_ + lane, static_cast<Index>(lane));
    }
  }

  const rotated::Format& format_;
  const rotated::Writer& writer_;
  size_t first_row_;
  size_t rows_;
  float lowest_ = -static_cast<float>(1 << (format_.bits - 1));
  std::array<Lanes, kBlockCols> levels_;
  std::array<Lanes, kBlockCols> errors_;
};

}  // namespace

PackedTensor round_rotated(const Tensor& weights, Dtype dtype, const Vector& factors,
                           const Feedback& feedback, Backend& backend, Rounding rounding) {
  PackedTensor packed({dtype, Layout::rotated}, weights.rows, weights.cols);
  const rotated::Writer writer = packed.rotated_writer();
  writer.write_factors({factors.data(), weights.cols});
  backend.pool.for_ranges(weights.rows, kBandRows, [&](size_t begin, size_t end, size_t) {
    Band band(feedback.cols());
    for (size_t row = begin; row < end; row += kBandRows) {
      read_band(weights, row, band);
      rotate_weights(band, factors);
      BandRounder rounder(*rotated::find_format(dtype), writer, row, weights.rows);
      const Lanes scales =
          rounder.best_scales(band, rounding.scale_tries, feedback, backend.kernels);
      rounder.round(band, rounding.coarseness * scales, feedback, backend.kernels);
    }
  });
  return packed;
}

}  // namespace lacuna
