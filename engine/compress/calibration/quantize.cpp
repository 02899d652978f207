#include "engine/compress/calibration/quantize.h"

#include <algorithm>
#include <numeric>

#include "engine/compress/round_rows.h"
#include "engine/compress/scale_search.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

constexpr int kMostSweeps = 4;

/// Works on columns from the weakest input to the strongest, each scaled by its spread.
class Rounder {
 public:
  Rounder(const Matrix& weights, Encoding encoding, bool keeps_zeros, const InputStatistics& inputs,
          Backend& backend)
      : weights_(weights),
        keeps_zeros_(keeps_zeros),
        grid_(encoding, static_cast<size_t>(weights.cols())),
        order_(static_cast<size_t>(weights.cols())),
        sorted_(inputs),
        scales_(static_cast<size_t>(weights.rows())),
        backend_(backend) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](Index col) { return inputs.spread[col]; });
    sorted_.reorder(order_);
    rounded_ = weights(Eigen::indexing::all, order_) * sorted_.spread.asDiagonal();
  }

  void write(PackedTensor& packed) {
    const Matrix exact = rounded_;
    const Matrix factor = inverse_factor(sorted_.correlation, 0, backend_);
    // What an error costs is what the columns after it cannot make up for.
    Vector importance(weights_.cols());
    importance(order_) = sorted_.spread.cwiseQuotient(factor.diagonal()).cwiseAbs2();
    importance /= importance.maxCoeff();
    for_rows([&](Index first, Index count) {
      for (Index row = first; row < first + count; ++row) {
        scales_[row] = search_scales(grid_, {&weights_(row, 0), order_.size()},
                                     {importance.data(), order_.size()});
      }
      feed_forward(first, count, factor);
    });
    Matrix gradient = row_products(rounded_ - exact, sorted_.correlation, backend_);
    for_rows([&](Index first, Index count) {
      Vector weights(weights_.cols());
      for (Index row = first; row < first + count; ++row) {
        for (int sweep = 0; sweep < kMostSweeps && descend(row, gradient); ++sweep) {
        }
        weights(order_) = rounded_.row(row).transpose().cwiseQuotient(sorted_.spread);
        packed.write_scaled(static_cast<size_t>(row), weights.data(), grid_, scales_[row]);
      }
    });
  }

 private:
  /// A few rows at a time, which share each row of the factor while it is in the cache.
  template <class Body>
  void for_rows(const Body& body) {
    constexpr Index kRows = PackedTensor::kRowsPerWriter;
    backend_.pool.for_each(divide_up(scales_.size(), kRows), [&](size_t index) {
      const Index first = static_cast<Index>(index) * kRows;
      body(first, std::min(kRows, weights_.rows() - first));
    });
  }

  [[nodiscard]] float nearest(Index row, Index place, float value) const {
    const Index col = order_[place];
    const float step = scales_[row].step(col / grid_.block_cols) * sorted_.spread[place];
    if (step == 0 || (keeps_zeros_ && weights_(row, col) == 0)) return 0;
    return step * grid_.nearest(value / step);
  }

  void feed_forward(Index first, Index count, const Matrix& factor) {
    for (Index place = factor.rows(); place-- > 0;) {
      for (Index row = first; row < first + count; ++row) {
        const float value = rounded_(row, place);
        rounded_(row, place) = nearest(row, place, value);
        const float error = (value - rounded_(row, place)) / factor(place, place);
        rounded_.row(row).head(place) -= error * factor.row(place).head(place);
      }
    }
  }

  /// Moves each weight to its best level, given all the others. False if none moved.
  bool descend(Index row, Matrix& gradient) {
    bool has_moved = false;
    for (Index place = rounded_.cols(); place-- > 0;) {
      float& weight = rounded_(row, place);
      const float best = weight - gradient(row, place) / sorted_.correlation(place, place);
      const float change = nearest(row, place, best) - weight;
      if (change == 0) continue;
      weight = nearest(row, place, best);
      gradient.row(row) += change * sorted_.correlation.row(place);
      has_moved = true;
    }
    return has_moved;
  }

  const Matrix& weights_;
  bool keeps_zeros_;
  Grid grid_;
  std::vector<Index> order_;
  InputStatistics sorted_;
  std::vector<RowScales> scales_;
  Backend& backend_;
  Matrix rounded_;
};

}  // namespace

PackedTensor quantize(const Matrix& weights, Encoding encoding, bool keeps_zeros,
                      const InputStatistics& inputs, Backend& backend) {
  PackedTensor packed(encoding, static_cast<size_t>(weights.rows()),
                      static_cast<size_t>(weights.cols()));
  if (info(encoding.dtype).is_integer) {
    Rounder(weights, encoding, keeps_zeros, inputs, backend).write(packed);
  } else {
    round_rows(
        packed,
        [&weights](size_t row, std::span<float> target) {
          std::copy_n(&weights(static_cast<Index>(row), 0), target.size(), target.begin());
        },
        backend.pool);
  }
  return packed;
}

}  // namespace lacuna
