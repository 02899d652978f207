#include "engine/layers/short_convolution.h"

#include <algorithm>

namespace lacuna {
namespace {

class ShortConvolution final : public Part {
 public:
  ShortConvolution(const ShortConvolutionSpec& spec, PartBuilder& builder)
      : channels_(builder.hidden_size()),
        inputs_(builder.scratch(3 * channels_)),
        outputs_(builder.scratch(channels_)) {
    builder.begin_input(channels_);
    input_ = builder.projection(kInput, 3 * channels_, spec.has_bias);
    convolution_ = {channels_, spec.taps, kFilter, spec.has_bias ? &kFilterBias : nullptr, builder};
    builder.begin_input(channels_);
    output_ = builder.projection(kOutput, channels_, spec.has_bias);
  }

  void run(LayerContext& context, Batch batch, const float* input, float* output) const override {
    const size_t rows = batch.rows.size();
    context.matmul.multiply(input, rows, {{input_, context[inputs_]}});
    context.pool.for_each(divide_up(channels_, kChannelsAtOnce), [&](size_t range) {
      const size_t first = range * kChannelsAtOnce;
      const size_t count = std::min(kChannelsAtOnce, channels_ - first);
      for (size_t row = 0; row < rows; ++row) {
        const float* b = context[inputs_] + row * 3 * channels_ + first;
        const float* c = b + channels_;
        float* x = context[outputs_] + row * channels_ + first;
        std::copy_n(c + channels_, count, x);
        context.kernels.activate(Activation::identity, x, b, count);
        convolution_.apply(context.kernels, batch.rows[row], first, {x, count});
        context.kernels.activate(Activation::identity, x, c, count);
      }
    });
    context.matmul.multiply(context[outputs_] + batch.first_wanted * channels_, batch.wanted(),
                            {{output_, output}});
  }

  [[nodiscard]] uint64_t active_bytes() const override { return input_.bytes() + output_.bytes(); }

 private:
  static constexpr TensorName kInput{"conv.in_proj", "shortconv.in_proj"};
  static constexpr TensorName kFilter{"conv.conv.weight", "shortconv.conv.weight"};
  static constexpr TensorName kFilterBias{"conv.conv.bias", "shortconv.conv.bias"};
  static constexpr TensorName kOutput{"conv.out_proj", "shortconv.out_proj"};
  /// Their filters and history stay in the first-level cache.
  static constexpr size_t kChannelsAtOnce = 256;

  size_t channels_;
  Scratch inputs_, outputs_;
  Projection input_, output_;
  Convolution convolution_;
};

}  // namespace

std::unique_ptr<Part> ShortConvolutionSpec::build(PartBuilder& builder) const {
  return std::make_unique<ShortConvolution>(*this, builder);
}

}  // namespace lacuna
