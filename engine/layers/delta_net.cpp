#include "engine/layers/delta_net.h"

#include <cmath>

namespace lacuna {
namespace {

float softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }

/// Gives a vector the length sqrt(dim) / `divisor`.
RmsNorm length_norm(size_t dim, float divisor) {
  constexpr float kEpsilon = 1e-6F;  // As in transformers, where no config sets it.
  return {dim, kEpsilon / static_cast<float>(dim), std::vector(dim, 1 / divisor)};
}

/// Each thread takes a key head and its value heads through all the rows. It does all the work on a
/// few rows while they are in its cache.
class DeltaNet final : public Part {
 public:
  DeltaNet(const DeltaNetSpec& spec, PartBuilder& builder)
      : spec_(spec),
        inputs_(builder.scratch(channels_)),
        gates_(builder.scratch(value_size_)),
        betas_(builder.scratch(spec.value_heads)),
        alphas_(builder.scratch(spec.value_heads)) {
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
    context.pool.for_each(spec_.key_heads, [&](size_t key_head) {
      for (Run run{0, 0}; run.end < rows;) {
        run = run_from(batch, run.end);
        for (size_t row = run.first; row < run.end; ++row) prepare(context, batch, key_head, row);
        for (size_t index = 0; index < heads_of_key_; ++index) {
          apply_delta_rule(context, batch, key_head, value_head(key_head, index), run);
        }
      }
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

  /// Rows of one sequence, with no snapshot between them.
  struct Run {
    size_t first;
    size_t end;
  };
  static constexpr size_t kRunRows = 32;

  static Run run_from(Batch batch, size_t first) {
    size_t end = first + 1;
    while (end < std::min(first + kRunRows, batch.rows.size()) &&
           batch.rows[end].state == batch.rows[first].state &&
           batch.rows[end - 1].snapshot == nullptr) {
      ++end;
    }
    return {first, end};
  }

  [[nodiscard]] size_t value_head(size_t key_head, size_t index) const {
    return spec_.cycles_key_heads ? index * spec_.key_heads + key_head
                                  : key_head * heads_of_key_ + index;
  }

  [[nodiscard]] size_t value_channel(size_t head) const {
    return 2 * key_size_ + head * spec_.value_dim;
  }

  /// Filters a row's vectors, and makes |q| = 1 / sqrt(key_dim) and |k| = 1.
  void prepare(LayerContext& context, Batch batch, size_t key_head, size_t row) const {
    const auto filter = [&](size_t channel, size_t size) {
      constexpr size_t kRowsAhead = 4;
      float* x = context[inputs_] + row * channels_ + channel;
      if (row + kRowsAhead < batch.rows.size()) prefetch(x + kRowsAhead * channels_, size);
      convolution_.apply(context.kernels, batch.rows[row], channel, {x, size});
      context.kernels.activate(Activation::silu, x, nullptr, size);
      return x;
    };
    float* query = filter(key_head * spec_.key_dim, spec_.key_dim);
    float* key = filter(key_size_ + key_head * spec_.key_dim, spec_.key_dim);
    for (size_t index = 0; index < heads_of_key_; ++index) {
      const size_t head = value_head(key_head, index);
      filter(value_channel(head), spec_.value_dim);
      prefetch(context[gates_] + row * value_size_ + head * spec_.value_dim, spec_.value_dim);
    }
    query_norm_.apply(context.kernels, query, query);
    key_norm_.apply(context.kernels, key, key);
  }

  /// exp(-exp(A_log) x softplus(alpha + dt_bias))
  [[nodiscard]] float decay(size_t head, float alpha) const {
    const float fading = std::exp(a_log_[head]) * softplus(alpha + dt_bias_[head]);
    // Far smaller factors would make subnormal numbers, which are slow.
    return std::exp(-std::min(fading, 40.0F));
  }

  /// Leaves silu(gate) x norm(output) in `gates_`.
  void apply_delta_rule(LayerContext& context, Batch batch, size_t key_head, size_t head,
                        Run run) const {
    const size_t count = run.end - run.first;
    const auto of_head = [&](Scratch scalars, size_t index) {
      return context[scalars][(run.first + index) * spec_.value_heads + head];
    };
    float rates[kRunRows];
    for (size_t index = 0; index < count; ++index) rates[index] = of_head(betas_, index);
    context.kernels.activate(Activation::sigmoid, rates, nullptr, count);
    DeltaStep steps[kRunRows];
    for (size_t index = 0; index < count; ++index) {
      float* inputs = context[inputs_] + (run.first + index) * channels_;
      steps[index] = {.query = inputs + key_head * spec_.key_dim,
                      .key = inputs + key_size_ + key_head * spec_.key_dim,
                      .value = inputs + value_channel(head),
                      .decay = decay(head, of_head(alphas_, index)),
                      .rate = rates[index],
                      .output = inputs + value_channel(head)};
    }

    const size_t at = matrices_ + head * matrix_size_;
    float* matrix = batch.rows[run.first].state + at;
    if (batch.rows[run.first].position == 0) std::fill_n(matrix, matrix_size_, 0.0F);
    context.kernels.delta_rule(matrix, spec_.key_dim, spec_.value_dim, steps, count);
    if (float* snapshot = batch.rows[run.end - 1].snapshot)
      std::copy_n(matrix, matrix_size_, snapshot + at);

    for (size_t row = std::max(run.first, batch.first_wanted); row < run.end; ++row) {
      float* output = steps[row - run.first].output;
      float* gate = context[gates_] + row * value_size_ + head * spec_.value_dim;
      norm_.apply(context.kernels, output, output);
      context.kernels.activate(Activation::silu, gate, output, spec_.value_dim);
    }
  }

  DeltaNetSpec spec_;
  size_t heads_of_key_ = spec_.value_heads / spec_.key_heads;
  size_t key_size_ = spec_.key_heads * spec_.key_dim;
  size_t value_size_ = spec_.value_heads * spec_.value_dim;
  size_t channels_ = 2 * key_size_ + value_size_;
  size_t matrix_size_ = delta_state_size(spec_.key_dim, spec_.value_dim);
  Scratch inputs_, gates_, betas_, alphas_;
  Projection input_, gate_, beta_, alpha_, output_;
  Convolution convolution_;
  size_t matrices_;
  std::vector<float> a_log_, dt_bias_;
  RmsNorm query_norm_ = length_norm(spec_.key_dim, static_cast<float>(spec_.key_dim));
  RmsNorm key_norm_ = length_norm(spec_.key_dim, std::sqrt(static_cast<float>(spec_.key_dim)));
  RmsNorm norm_;
};

}  // namespace

std::unique_ptr<Part> DeltaNetSpec::build(PartBuilder& builder) const {
  return std::make_unique<DeltaNet>(*this, builder);
}

}  // namespace lacuna
