#include "engine/layers/per_layer_embedding.h"

namespace lacuna {
namespace {

class PerLayerEmbedding final : public Part {
 public:
  PerLayerEmbedding(const PerLayerEmbeddingSpec& spec, PartBuilder& builder)
      : spec_(spec), layer_(builder.layer()), gates_(builder.scratch(spec.width)) {
    builder.begin_input(builder.hidden_size());
    gate_ = builder.projection(kGate, spec.width);
    builder.begin_input(spec.width);
    output_ = builder.projection(kOutput, builder.hidden_size());
  }

  void run(LayerContext& context, Batch batch, const float* input, float* output) const override {
    const size_t rows = batch.rows.size();
    const float* embeddings = batch.per_layer_embeddings + layer_ * spec_.width;
    context.matmul.multiply(input, rows, {{gate_, context[gates_]}});
    context.pool.for_each(rows, [&](size_t row) {
      context.kernels.activate(spec_.activation, context[gates_] + row * spec_.width,
                               embeddings + row * batch.per_layer_stride, spec_.width);
    });
    context.matmul.multiply(context[gates_], rows, {{output_, output}});
  }

  [[nodiscard]] uint64_t active_bytes() const override { return gate_.bytes() + output_.bytes(); }

 private:
  static constexpr TensorName kGate{"per_layer_input_gate", "inp_gate"};
  static constexpr TensorName kOutput{"per_layer_projection", "proj"};

  PerLayerEmbeddingSpec spec_;
  size_t layer_;
  Scratch gates_;
  Projection gate_, output_;
};

}  // namespace

std::unique_ptr<Part> PerLayerEmbeddingSpec::build(PartBuilder& builder) const {
  return std::make_unique<PerLayerEmbedding>(*this, builder);
}

}  // namespace lacuna
