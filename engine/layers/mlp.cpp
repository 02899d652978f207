#include "engine/layers/mlp.h"

namespace lacuna {
namespace {

class Mlp final : public Part {
 public:
  Mlp(const MlpSpec& spec, PartBuilder& builder)
      : activation_(spec.activation),
        gates_(builder.scratch(spec.width)),
        ups_(builder.scratch(spec.width)) {
    builder.begin_input(builder.hidden_size());
    builder.fusable(MlpSpec::kGateUp,
                    {{{&MlpSpec::kGate, spec.width, &gate_}, {&MlpSpec::kUp, spec.width, &up_}}},
                    spec.has_bias);
    builder.begin_input(spec.width);
    down_ = builder.projection(MlpSpec::kDown, builder.hidden_size(), spec.has_bias);
  }

  void run(LayerContext& context, Batch batch, const float* input, float* output) const override {
    const size_t rows = batch.rows.size();
    context.matmul.multiply_gated(input, rows, activation_, {gate_, context[gates_]},
                                  {up_, context[ups_]});
    context.matmul.multiply(context[gates_], rows, {{down_, output}});
  }

  [[nodiscard]] uint64_t active_bytes() const override {
    return gate_.bytes() + up_.bytes() + down_.bytes();
  }

 private:
  Activation activation_;
  Scratch gates_, ups_;
  Projection gate_, up_, down_;
};

}  // namespace

std::unique_ptr<Part> MlpSpec::build(PartBuilder& builder) const {
  return std::make_unique<Mlp>(*this, builder);
}

}  // namespace lacuna
