#include "engine/layers/delta_net.h"

#include <cmath>

namespace lacuna {
namespace {

float softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }

/// Threads divide the state, and each takes its share through all the rows.
class DeltaNet final : public Part {
 public:
  DeltaNet(const DeltaNetSpec& spec, PartBuilder& builder)
      : spec_(spec),
        inputs_(builder.scratch(channels_)),
        gates_(builder.scratch(value_size_)),
        betas_(builder.scratch(spec.value_heads)),
        alphas_(builder.scratch(spec.value_heads)),
        outputs_(builder.scratch(value_size_)) {
    const size_t heads = spec.value_heads;
    builder.begin_input(builder.hidden_size());
    builder.fusable(kInputGate, {{{&kInput, channels_, &input_}, {&kGate, value_size_, &gate_}}});
    builder.fusable(kBetaAlpha, {{{&kBeta, heads, &beta_}, {&kAlpha, heads, &alpha_}}});
    convolution_ = {channels_, spec.taps, kFilter, nullptr, builder};
    matrices_ = builder.state(uint64_t{heads} * matrix_size_);
    a_log_ = builder.parameter(kALog, 1, heads);
    dt_bias_ = builder.parameter(kDtBias, 1, heads);
    // Not a Role::norm, since it never lacks the model's offset.
    norm_ = {spec.value_dim, builder.norm_epsilon(), builder.parameter(kNorm, 1, spec.value_dim)};
    builder.begin_input(value_size_);
    output_ = builder.projection(kOutput, builder.hidden_size());
  }

  void run(LayerContext& context, Batch batch, const float* input, float* output) const override {
    const size_t rows = batch.rows.size();
    context.matmul.multiply(input, rows,
                            {{input_, context[inputs_]},
                             {gate_, context[gates_]},
                             {beta_, context[betas_]},
                             {alpha_, context[alphas_]}});
    convolution_.for_channel_ranges(
        context.pool, rows, [&](size_t row, size_t first, size_t count) {
          float* x = context[inputs_] + row * channels_ + first;
          convolution_.apply(context.kernels, batch.rows[row], first, {x, count});
          context.kernels.activate(Activation::silu, x, nullptr, count);
        });
    context.pool.for_each(rows, [&](size_t row) { prepare_steps(context, row); });
    context.pool.for_each(spec_.value_heads, [&](size_t head) {
      apply_delta_rule(context, batch, head);
      gate_head(context, batch, head);
    });
    context.matmul.multiply(context[gates_] + batch.first_wanted * value_size_, batch.wanted(),
                            {{output_, output}});
  }

  [[nodiscard]] uint64_t active_bytes() const override {
    return input_.bytes() + gate_.bytes() + beta_.bytes() + alpha_.bytes() + output_.bytes();
  }

 private:
  static constexpr TensorName kInput{"linear_attn.in_proj_qkv", "attn_qkv"};
  static constexpr TensorName kGate{"linear_attn.in_proj_z", "attn_gate"};
  static constexpr TensorName kInputGate{"", "attn_qkv_gate"};
  static constexpr TensorName kBeta{"linear_attn.in_proj_b", "ssm_beta"};
  static constexpr TensorName kAlpha{"linear_attn.in_proj_a", "ssm_alpha"};
  static constexpr TensorName kBetaAlpha{"", "ssm_beta_alpha"};
  static constexpr TensorName kFilter{"linear_attn.conv1d.weight", "ssm_conv1d.weight"};
  static constexpr TensorName kALog{"linear_attn.A_log", "ssm_a", GgufChange::negated_exp};
  static constexpr TensorName kDtBias{"linear_attn.dt_bias", "ssm_dt.bias"};
  static constexpr TensorName kNorm{"linear_attn.norm.weight", "ssm_norm.weight"};
  static constexpr TensorName kOutput{"linear_attn.out_proj", "ssm_out"};

  /// |q| = 1 / sqrt(key_dim), |k| = 1, beta = sigmoid(b), and
  /// alpha = exp(-exp(A_log) x softplus(a + dt_bias)).
  void prepare_steps(LayerContext& context, size_t row) const {
    constexpr float kLengthEpsilon = 1e-6F;  // As in transformers, where no config sets it.
    const auto dim = static_cast<float>(spec_.key_dim);
    const RmsNorm norm{spec_.key_dim, kLengthEpsilon / dim};
    float* vector = context[inputs_] + row * channels_;
    for (const float factor : {1 / dim, 1 / std::sqrt(dim)}) {
      for (size_t head = 0; head < spec_.key_heads; ++head, vector += spec_.key_dim) {
        norm.apply(context.kernels, vector, vector);
        scale(context.kernels, {vector, spec_.key_dim}, factor);
      }
    }
    const size_t heads = spec_.value_heads;
    context.kernels.activate(Activation::sigmoid, context[betas_] + row * heads, nullptr, heads);
    for (size_t head = 0; head < heads; ++head) {
      float& alpha = context[alphas_][row * heads + head];
      const float fading = std::exp(a_log_[head]) * softplus(alpha + dt_bias_[head]);
      // Far smaller factors would make subnormal numbers, which are slow.
      alpha = std::exp(-std::min(fading, 40.0F));
    }
  }

  void apply_delta_rule(LayerContext& context, Batch batch, size_t head) const {
    constexpr size_t kStepsAtOnce = 32;
    const size_t matrix = matrices_ + head * matrix_size_;
    const size_t key_head = spec_.cycles_key_heads ? head % spec_.key_heads
                                                   : head / (spec_.value_heads / spec_.key_heads);
    DeltaStep steps[kStepsAtOnce];
    size_t count = 0;
    for (size_t index = 0; index < batch.rows.size(); ++index) {
      const Row& row = batch.rows[index];
      const float* inputs = context[inputs_] + index * channels_;
      const size_t at = index * spec_.value_heads + head;
      if (row.position == 0) std::fill_n(row.state + matrix, matrix_size_, 0.0F);
      steps[count++] = {.query = inputs + key_head * spec_.key_dim,
                        .key = inputs + key_size_ + key_head * spec_.key_dim,
                        .value = inputs + 2 * key_size_ + head * spec_.value_dim,
                        .decay = context[alphas_][at],
                        .rate = context[betas_][at],
                        .output = context[outputs_] + at * spec_.value_dim};
      const bool goes_on =
          index + 1 < batch.rows.size() && batch.rows[index + 1].state == row.state;
      if (goes_on && row.snapshot == nullptr && count < kStepsAtOnce) continue;
      context.kernels.delta_rule(row.state + matrix, spec_.key_dim, spec_.value_dim, steps, count);
      count = 0;
      if (row.snapshot != nullptr)
        std::copy_n(row.state + matrix, matrix_size_, row.snapshot + matrix);
    }
  }

  /// Leaves silu(gate) x norm(output) in `gates_`.
  void gate_head(LayerContext& context, Batch batch, size_t head) const {
    for (size_t index = batch.first_wanted; index < batch.rows.size(); ++index) {
      const size_t offset = (index * spec_.value_heads + head) * spec_.value_dim;
      float* output = context[outputs_] + offset;
      norm_.apply(context.kernels, output, output);
      context.kernels.activate(Activation::silu, context[gates_] + offset, output, spec_.value_dim);
    }
  }

  DeltaNetSpec spec_;
  size_t key_size_ = spec_.key_heads * spec_.key_dim;
  size_t value_size_ = spec_.value_heads * spec_.value_dim;
  size_t channels_ = 2 * key_size_ + value_size_;
  size_t matrix_size_ = delta_state_size(spec_.key_dim, spec_.value_dim);
  Scratch inputs_, gates_, betas_, alphas_, outputs_;
  Projection input_, gate_, beta_, alpha_, output_;
  Convolution convolution_;
  size_t matrices_;
  std::vector<float> a_log_, dt_bias_;
  RmsNorm norm_;
};

}  // namespace

std::unique_ptr<Part> DeltaNetSpec::build(PartBuilder& builder) const {
  return std::make_unique<DeltaNet>(*this, builder);
}

}  // namespace lacuna
