#pragma once

#include "engine/compress/matrix.h"
#include "engine/compress/probe.h"

namespace lacuna {

/// The calibration text on its way through one model, half a layer at a time. It runs the same
/// Layer as inference does, with the tensors that are `changed`.
class ResidualStream {
 public:
  ResidualStream(const LoadedModel& model, const Chunks& chunks, Backend& backend);

  [[nodiscard]] size_t chunks() const { return residuals_.size(); }
  [[nodiscard]] size_t tokens() const { return chunks() * static_cast<size_t>(residual(0).rows()); }
  [[nodiscard]] const Matrix& residual(size_t chunk) const { return residuals_[chunk]; }

  /// What a projection would be given. It must be in the next half.
  Matrix input(const TensorSpec& projection, size_t chunk, const Replacements& changed = {});
  void pass_half(const Replacements& changed = {});
  void pass_layer(const Replacements& changed = {});

 private:
  /// For one layer, and one chunk at a time.
  struct Cache {
    Cache(const CacheShape& shape, size_t length);
    Arena arena;
    PagePool pages;
    KvCache cache;
    float* state;
    std::vector<Row> rows;
  };

  Layer next_layer(const Replacements& changed);
  void run_half(const Layer& layer, Matrix& residual);

  const LoadedModel& model_;
  Backend& backend_;
  Arena arena_;
  LayerContext context_;
  std::optional<Cache> cache_;
  std::vector<Matrix> residuals_;
  size_t halves_passed_ = 0;
};

/// The projections of one layer, in the order of use.
std::vector<TensorSpec> projections_of(const LoadedModel& model, size_t layer);

}  // namespace lacuna
