#include "engine/compress/calibration/residual_stream.h"

namespace lacuna {

ResidualStream::Cache::Cache(const CacheShape& shape, size_t length)
    : cache(shape.layers, {KvType::fp16, length, length}, pages),
      state(arena.take<float>(shape.state_size)) {
  cache.reserve(0, length);
  for (size_t position = 0; position < length; ++position)
    rows.push_back({&cache, position, state, nullptr});
}

ResidualStream::ResidualStream(const LoadedModel& model, const Chunks& chunks, Backend& backend)
    : model_(model),
      backend_(backend),
      context_(model.decoder().needs, model.spec().hidden_size,
               {.rows = chunks[0].size(), .context = chunks[0].size()}, backend, arena_) {
  for (const std::vector<Token>& chunk : chunks) {
    Matrix& residual = residuals_.emplace_back(chunk.size(), model.spec().hidden_size);
    for (size_t i = 0; i < chunk.size(); ++i) {
      embed(backend.kernels, model.spec(), model.decoder().embedding, chunk[i],
            row_of(residual, i).data());
    }
  }
}

Matrix ResidualStream::input(const TensorSpec& projection, size_t chunk,
                             const Replacements& changed) {
  struct Reached : std::exception {};
  Matrix residual = residuals_[chunk];
  Matrix seen;
  const Backend::Tap tap(
      backend_, [&](const std::string& tensor, const float* input, size_t /*tokens*/) {
        if (tensor != projection.input) return;
        seen = Matrix::Map(input, residual.rows(), static_cast<Index>(projection.cols));
        throw Reached();
      });
  try {
    run_half(next_layer(changed), residual);
  } catch (const Reached&) {  // The rest of the half would be wasted.
  }
  return seen;
}

void ResidualStream::pass_half(const Replacements& changed) {
  const Layer layer = next_layer(changed);
  for (Matrix& residual : residuals_) run_half(layer, residual);
  if (++halves_passed_ % 2 == 0) cache_.reset();
}

void ResidualStream::pass_layer(const Replacements& changed) {
  pass_half(changed);
  pass_half(changed);
}

Layer ResidualStream::next_layer(const Replacements& changed) {
  const ModelSpec& spec = model_.spec();
  PartBuilder builder(
      spec.names, spec.hidden_size, spec.norm_offset, [&](const TensorSpec& wanted) {
        const auto found = changed.find(wanted.name);
        return found != changed.end() ? found->second
                                      : model_.checkpoint().find(wanted.name)->tensor;
      });
  builder.needs().rotaries = model_.decoder().needs.rotaries;  // As the context has them.
  Layer layer(spec.layers[halves_passed_ / 2], halves_passed_ / 2, builder);
  if (!cache_) cache_.emplace(builder.needs().cache, static_cast<size_t>(residual(0).rows()));
  return layer;
}

void ResidualStream::run_half(const Layer& layer, Matrix& residual) {
  const Batch batch{cache_->rows, residual.data(), model_.spec().hidden_size};
  if (halves_passed_ % 2 == 0) return layer.run_mixer(context_, batch);
  layer.run_feed_forward(context_, batch);
}

std::vector<TensorSpec> projections_of(const LoadedModel& model, size_t layer) {
  std::vector<TensorSpec> found;
  for (const TensorSpec& tensor : model.decoder().needs.tensors) {
    const bool is_own = tensor.half_layer && *tensor.half_layer / 2 == layer;
    if (is_own && tensor.role == Role::projection) found.push_back(tensor);
  }
  return found;
}

}  // namespace lacuna
