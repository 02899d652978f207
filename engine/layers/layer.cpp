#include "engine/layers/layer.h"

namespace lacuna {

void Layer::run_mixer(LayerContext& context, Batch batch) const { mixer_.run(context, batch); }

void Layer::run_feed_forward(LayerContext& context, Batch batch) const {
  feed_forward_.run(context, batch.only_wanted());
}

void Layer::finish(LayerContext& context, Batch batch) const {
  batch = batch.only_wanted();
  per_layer_embedding_.run(context, batch);
  if (output_scale_.empty()) return;
  context.pool.for_each(batch.rows.size(), [&](size_t row) {
    scale(context.kernels, {batch.residual + row * batch.hidden_size, batch.hidden_size},
          output_scale_[0]);
  });
}

void ResidualBlock::run(LayerContext& context, Batch batch) const {
  if (!part || batch.rows.empty()) return;
  const size_t hidden = batch.hidden_size;
  if (norm) {
    context.pool.for_each(batch.rows.size(), [&](size_t row) {
      norm.apply(context.kernels, batch.residual + row * hidden, context.normed + row * hidden);
    });
  }
  part->run(context, batch, norm ? context.normed : batch.residual, context.update);
  context.pool.for_each(batch.wanted(), [&](size_t row) {
    float* update = context.update + row * hidden;
    if (output_norm) output_norm.apply(context.kernels, update, update);
    lacuna::scale(context.kernels, {update, hidden}, scale);
    context.kernels.add(batch.residual + (batch.first_wanted + row) * hidden, update, hidden);
  });
}

Layer::Layer(const LayerSpec& spec, size_t index, PartBuilder& builder) {
  static constexpr TensorName kPerLayerNorm{"post_per_layer_input_norm", "post_norm"};
  static constexpr TensorName kOutputScale{"layer_scalar", "layer_output_scale.weight"};
  const size_t hidden = builder.hidden_size();
  const auto block = [&](size_t half, const TensorName& norm, const auto& kinds,
                         const TensorName& output_norm) -> ResidualBlock {
    builder.begin_part(2 * index + half, spec.norm_epsilon);
    return {builder.norm(norm, hidden),
            std::visit([&](const auto& part) { return part.build(builder); }, kinds),
            spec.has_output_norms ? builder.norm(output_norm, hidden) : RmsNorm(),
            spec.residual_scale};
  };
  mixer_ = block(0, LayerSpec::kMixerNorm, spec.mixer, LayerSpec::kMixerOutputNorm);
  feed_forward_ =
      block(1, LayerSpec::kFeedForwardNorm, spec.feed_forward, LayerSpec::kFeedForwardOutputNorm);
  builder.begin_part(2 * index + 1, spec.norm_epsilon);
  if (spec.per_layer_embedding.width != 0) {
    per_layer_embedding_.part = spec.per_layer_embedding.build(builder);
    per_layer_embedding_.output_norm = builder.norm(kPerLayerNorm, hidden);
    per_layer_embedding_.scale = spec.residual_scale;
  }
  if (spec.has_output_scale) output_scale_ = builder.parameter(kOutputScale, 1, 1);
}

}  // namespace lacuna
