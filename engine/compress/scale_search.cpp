#include "engine/compress/scale_search.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "formats/base/rounding.h"

// The baseline of 32-bit ARM has no vectors.
#if defined(__SSE2__) || defined(__aarch64__)
#define LACUNA_HAS_XSIMD
#include <xsimd/xsimd.hpp>
#endif

namespace lacuna {
namespace {

// A lane is one candidate for the step, so both forms add in the same order, and agree to the bit.
struct OneLane {
  using Lanes = float;
  static constexpr size_t kCount = 1;
  static float load(const float* source) { return *source; }
  static void store(float* target, float value) { *target = value; }
  static float clamp(float x, float low, float high) { return std::min(std::max(x, low), high); }
  static float if_above(float x, float bound, float value) { return x > bound ? value : 0; }
};

#ifdef LACUNA_HAS_XSIMD
struct AllLanes {
  using Lanes = xsimd::batch<float>;
  static constexpr size_t kCount = Lanes::size;
  static Lanes load(const float* source) { return Lanes::load_unaligned(source); }
  static void store(float* target, Lanes value) { value.store_unaligned(target); }
  static Lanes clamp(Lanes x, float low, float high) {
    return xsimd::min(xsimd::max(x, Lanes(low)), Lanes(high));
  }
  static Lanes if_above(Lanes x, float bound, float value) {
    return xsimd::select(x > Lanes(bound), Lanes(value), Lanes(0.0F));
  }
};
#else
using AllLanes = OneLane;
#endif

using Candidates = decltype(Grid::reaches);
constexpr size_t kCandidates = std::tuple_size_v<Candidates>;

/// Without the zeros, which every grid holds exactly.
struct NonzeroWeights {
  size_t count = 0;
  float largest = 0;
  std::array<float, kLongGroups.group_cols> values;
  std::array<float, kLongGroups.group_cols> importance;
};

template <class Ops>
typename Ops::Lanes nearest(const Grid& grid, typename Ops::Lanes x) {
  using Lanes = typename Ops::Lanes;
  // Floats of this size are whole numbers, so the sum rounds.
  const Lanes rounder(0x1.8p23F);
  if (grid.levels.empty()) return (Ops::clamp(x, grid.lowest, grid.highest) + rounder) - rounder;
  Lanes level(grid.lowest);
  for (size_t i = 1; i < grid.levels.size(); ++i) {
    const float below = grid.levels[i - 1];
    level += Ops::if_above(x, (below + grid.levels[i]) / 2, grid.levels[i] - below);
  }
  return level;
}

/// `block` is divided by the row's scale.
template <class Ops>
int8_t best_sub_scale(const Grid& grid, const NonzeroWeights& block) {
  using Lanes = typename Ops::Lanes;
  if (block.count == 0) return 0;
  Candidates sub_scales{};
  Candidates errors{};
  for (size_t i = 0; i < kCandidates; ++i) {
    // The last one rounds up, so that one candidate never clips.
    const float exact = block.largest / grid.reaches[i];
    const auto size = static_cast<int>(std::abs(exact) + (i + 1 == kCandidates ? 0.99F : 0.5F));
    sub_scales[i] = std::copysign(static_cast<float>(std::clamp(size, 1, 127)), exact);
  }
  for (size_t first = 0; first < kCandidates; first += Ops::kCount) {
    const Lanes step = Ops::load(&sub_scales[first]);
    const Lanes inverse = Lanes(1.0F) / step;
    Lanes sum(0.0F);
    for (size_t i = 0; i < block.count; ++i) {
      const Lanes weight(block.values[i]);
      const Lanes error = weight - step * nearest<Ops>(grid, weight * inverse);
      sum += error * error * Lanes(block.importance[i]);
    }
    Ops::store(&errors[first], sum);
  }
  return static_cast<int8_t>(sub_scales[std::ranges::min_element(errors) - errors.begin()]);
}

template <class Ops>
RowScales search(const Grid& grid, std::span<const float> row, std::span<const float> importance) {
  float largest = 0;
  for (const float weight : row) largest = std::max(largest, std::abs(weight));
  RowScales scales{.scale = largest / (127 * std::abs(grid.reaches.back())),
                   .sub_scales = std::vector<int8_t>(divide_up(row.size(), grid.block_cols))};
  if (!std::isnormal(scales.scale)) return scales;
  const float inverse_scale = 1 / scales.scale;
  for (size_t index = 0; index < scales.sub_scales.size(); ++index) {
    NonzeroWeights block;
    const size_t end = std::min(row.size(), (index + 1) * grid.block_cols);
    for (size_t col = index * grid.block_cols; col < end; ++col) {
      const float value = row[col] * inverse_scale;
      block.largest = std::abs(value) > std::abs(block.largest) ? value : block.largest;
      block.values[block.count] = value;
      block.importance[block.count] = importance.empty() ? 1 : importance[col];
      block.count += value != 0 ? 1U : 0U;
    }
    scales.sub_scales[index] = best_sub_scale<Ops>(grid, block);
  }
  return scales;
}

}  // namespace

RowScales search_scales(const Grid& grid, std::span<const float> row,
                        std::span<const float> importance) {
  return search<AllLanes>(grid, row, importance);
}

RowScales search_scales_scalar(const Grid& grid, std::span<const float> row,
                               std::span<const float> importance) {
  return search<OneLane>(grid, row, importance);
}

}  // namespace lacuna
