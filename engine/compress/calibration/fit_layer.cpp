#include "engine/compress/calibration/fit_layer.h"

#include "engine/compress/calibration/prune.h"
#include "engine/compress/calibration/quantize.h"
#include "engine/compress/calibration/tune.h"
#include "engine/compress/quick/rotation.h"
#include "engine/compress/quick/round_rotated.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

/// With less text, tuning learns it by heart: it helps at 190, and not at 21.
constexpr size_t kTuningTokensPerChannel = 64;

/// Rounding leaves small errors, and a bold correction of those mostly learns the text.
constexpr Correction kRoundedOutputs{.ridge = 0.3F, .share = 1};
constexpr Correction kRoundedResidual{.ridge = 1.5F, .share = 0.8F};
constexpr Correction kPruned{.ridge = 0.07F, .share = 0.7F};

/// The next norm divides a token's error by its size, and a few tokens are huge.
Vector emphasis_of(const Matrix& residual) {
  return (residual.rowwise().norm().array() + 1e-6F).inverse();
}

void accumulate(Matrix& sum, const Matrix& addend) {
  if (sum.size() == 0) sum.setZero(addend.rows(), addend.cols());
  sum += addend;
}

class LayerFit {
 public:
  explicit LayerFit(const LayerTask& task) : task_(task), backend_(task.backend) {
    for (size_t part = 0; part < parts_.size(); ++part) {
      const ModelTensor* stored = task.model.checkpoint().find(bias_name(part));
      if (stored == nullptr) continue;
      std::vector<float>& bias = fitted_[part].bias = stored->decode_band(0, 1);
      current_[bias_name(part)] =
          view_tensor({}, 1, bias.size(), reinterpret_cast<const uint8_t*>(bias.data()));
    }
  }

  void run(TbmWriter& writer) {
    for (size_t part = 0; part < output_; ++part) {
      if (parts_[part].input != parts_[part].name) continue;
      fit_to_outputs(part);
      pack_with_siblings(part);
    }
    fit_last_of_half(output_);
    pack_with_siblings(output_);
    task_.compressed.pass_half(current_);
    fit_to_outputs(gate_);
    // Reordering and tuning need floats. Without them, rounding first lets `down` mend it.
    const bool is_pruned =
        choice(gate_).is_pruned || choice(up_).is_pruned || choice(down_).is_pruned;
    if (!is_pruned) pack_with_siblings(gate_);
    fit_last_of_half(down_);
    if (is_pruned) {
      tune();
      pack_with_siblings(gate_);
    }
    pack_with_siblings(down_);
    task_.compressed.pass_half(current_);
    write(writer);
  }

 private:
  struct Fitted {
    Matrix weights;
    std::vector<float> bias;
    bool has_zeros = false;
    std::shared_ptr<const InputStatistics> inputs;
    std::optional<PackedTensor> packed;
  };

  [[nodiscard]] size_t first_of_feed_forward() const {
    return std::ranges::find(parts_, parts_.back().half_layer, &TensorSpec::half_layer) -
           parts_.begin();
  }
  /// Siblings are projections that share their input.
  [[nodiscard]] bool are_siblings(size_t one, size_t other) const {
    return parts_[one].input == parts_[other].input;
  }
  [[nodiscard]] std::string bias_name(size_t part) const {
    const std::string& name = parts_[part].name;
    return name.substr(0, name.rfind('.')) + ".bias";
  }
  [[nodiscard]] const Choice& choice(size_t part) const { return task_.plan.at(parts_[part].name); }
  Tensor& current(size_t part) { return current_[parts_[part].name]; }
  [[nodiscard]] Matrix original(size_t part) const {
    return decode_matrix(task_.model.checkpoint().find(parts_[part].name)->tensor);
  }

  [[nodiscard]] Correction correction(Correction if_only_rounded) const {
    return task_.recipe.sparsity.m != 0 ? kPruned : if_only_rounded;
  }

  /// A projection and its siblings, whose targets are their outputs in the dense model.
  void fit_to_outputs(size_t first) {
    Matrix products;
    Matrix cross;
    for (size_t chunk = 0; chunk < task_.dense.chunks(); ++chunk) {
      const Matrix inputs = transposed(task_.compressed.input(parts_[first], chunk, current_));
      const Matrix dense = transposed(task_.dense.input(parts_[first], chunk));
      accumulate(products, gram(inputs, backend_));
      accumulate(cross, row_products(inputs, dense, backend_));
    }
    const auto inputs = std::make_shared<const InputStatistics>(std::move(products));
    for (size_t part = 0; part < parts_.size(); ++part) {
      if (!are_siblings(part, first)) continue;
      const Matrix weights = original(part);
      const Matrix wanted = row_products(weights, cross, backend_);
      fit(part, weights,
          inputs->ideal_weights(wanted, weights, correction(kRoundedOutputs), backend_), inputs);
    }
  }

  void fit_last_of_half(size_t part) {
    // Through a norm, the projection cannot aim at the residual.
    if (spec_.has_output_norms) fit_to_outputs(part);
    task_.dense.pass_half();
    if (!spec_.has_output_norms) fit_to_residual(part);
  }

  /// A projection that adds to the residual. Its target is the dense model's residual.
  void fit_to_residual(size_t part) {
    const std::vector<float>& bias = fitted_[part].bias;
    Matrix products;
    Matrix wanted;
    for (size_t chunk = 0; chunk < task_.dense.chunks(); ++chunk) {
      const Matrix& goal = task_.dense.residual(chunk);
      const Vector emphasis = emphasis_of(goal);
      Matrix outputs = (goal - task_.compressed.residual(chunk)) / spec_.residual_scale;
      if (part == down_ && is_tuned()) keep_example(chunk, outputs, emphasis);
      if (!bias.empty()) outputs.rowwise() -= Eigen::RowVectorXf::Map(bias.data(), outputs.cols());
      const Matrix inputs =
          transposed(emphasis.asDiagonal() * task_.compressed.input(parts_[part], chunk, current_));
      accumulate(products, gram(inputs, backend_));
      accumulate(wanted,
                 row_products(transposed(emphasis.asDiagonal() * outputs), inputs, backend_));
    }
    const auto inputs = std::make_shared<InputStatistics>(std::move(products));
    const Matrix weights = original(part);
    Matrix ideal = inputs->ideal_weights(wanted, weights, correction(kRoundedResidual), backend_);
    if (part == down_ && choice(down_).is_pruned && is_plain_feed_forward() &&
        !obeys_pattern(weights)) {
      reorder_channels(ideal, *inputs);
    }
    fit(part, weights, ideal, inputs);
  }

  [[nodiscard]] bool obeys_pattern(const Matrix& weights) const {
    Matrix pruned = weights;
    for (Index row = 0; row < pruned.rows(); ++row) {
      keep_largest(row_of(pruned, static_cast<size_t>(row)), task_.recipe.sparsity);
    }
    return pruned == weights;
  }

  void fit(size_t part, const Matrix& original, const Matrix& ideal,
           std::shared_ptr<const InputStatistics> inputs) {
    Tensor& tensor = current(part);
    Fitted& fitted = fitted_[part];
    const Pattern pattern = task_.recipe.sparsity;
    fitted.has_zeros = choice(part).is_pruned || choice(part).encoding.pattern.m != 0;
    if (choice(part).is_pruned && !obeys_pattern(original)) {
      fitted.weights = prune(ideal, pattern, *inputs, backend_);
    } else {
      // A model that was trained sparse keeps its masks.
      fitted.weights = fitted.has_zeros ? refit(ideal, original, *inputs, backend_) : ideal;
    }
    fitted.inputs = std::move(inputs);
    tensor = view_of(fitted.weights);
    task_.progress.advance(static_cast<double>(original.size()) / layer_size());
  }

  [[nodiscard]] double layer_size() const {
    double size = 0;
    for (const TensorSpec& part : parts_) size += static_cast<double>(part.rows * part.cols);
    return size;
  }

  /// The feed-forward channels may come in any order, at no cost at run time.
  void reorder_channels(Matrix& down, InputStatistics& inputs) {
    const std::vector<Index> order = balanced_order(down, task_.recipe.sparsity.m, inputs);
    down = Matrix(down(Eigen::indexing::all, order));
    inputs.reorder(order);
    for (const size_t part : {gate_, up_}) {
      fitted_[part].weights = Matrix(fitted_[part].weights(order, Eigen::indexing::all));
      current(part) = view_of(fitted_[part].weights);
      const std::vector<float> bias = fitted_[part].bias;
      for (size_t i = 0; i < bias.size(); ++i) fitted_[part].bias[i] = bias[order[i]];
    }
  }

  [[nodiscard]] const CalibrationOptions& options() const { return task_.recipe.calibration; }

  [[nodiscard]] size_t tuning_epochs() const {
    const bool has_enough_text = task_.dense.tokens() >= kTuningTokensPerChannel * mlp_.width;
    return options().tuning_epochs.value_or(has_enough_text ? 4 : 0);
  }

  /// Reordering and tuning know three projections that add straight to the residual.
  [[nodiscard]] bool is_plain_feed_forward() const {
    return gate_ != up_ && !spec_.has_output_norms;
  }

  [[nodiscard]] bool is_tuned() const {
    return tuning_epochs() != 0 && is_plain_feed_forward() && !fitted_[gate_].packed;
  }

  void keep_example(size_t chunk, const Matrix& outputs, const Vector& emphasis) {
    const Index length = outputs.rows();
    if (chunk == 0) {
      const auto tokens = static_cast<Index>(task_.dense.tokens());
      examples_ = {Matrix(tokens, outputs.cols()), Matrix(tokens, outputs.cols()), Vector(tokens),
                   mlp_.activation};
    }
    const Index first = length * static_cast<Index>(chunk);
    examples_.inputs.middleRows(first, length) =
        task_.compressed.input(parts_[gate_], chunk, current_);
    examples_.outputs.middleRows(first, length) = outputs;
    examples_.emphasis.segment(first, length) = emphasis;
  }

  void tune() {
    if (!is_tuned()) return;
    const auto tuned = [this](size_t part) {
      return TunedProjection{fitted_[part].weights, fitted_[part].bias,
                             fitted_[part].inputs->spread};
    };
    tune_feed_forward(tuned(gate_), tuned(up_), tuned(down_), examples_, tuning_epochs(),
                      options().seed + task_.layer, backend_);
    examples_ = {};
  }

  /// Siblings share their rotation.
  [[nodiscard]] Vector choose_rotation(size_t first, const InputStatistics& inputs) const {
    std::vector<Vector> columns;
    for (size_t part = 0; part < parts_.size(); ++part) {
      if (!are_siblings(part, first)) continue;
      columns.push_back(column_energy(view_of(fitted_[part].weights), backend_.pool));
    }
    return choose_factors(with_energy_floor(inputs.spread.cwiseAbs2()), columns, true);
  }

  void pack_with_siblings(size_t first) {
    Vector factors;
    std::optional<Feedback> feedback;
    for (size_t part = 0; part < parts_.size(); ++part) {
      if (!are_siblings(part, first)) continue;
      Fitted& fitted = fitted_[part];
      const InputStatistics& inputs = *fitted.inputs;
      if (!fitted.weights.allFinite()) {
        fail(ErrorKind::numeric, "the fit gave NaN or infinite weights");
      }
      if (factors.size() == 0) factors = choose_rotation(first, inputs);
      const Encoding encoding = choice(part).encoding;
      if (encoding.layout == Layout::rotated) {
        if (!feedback) feedback.emplace(inputs.moments(), factors, backend_);
        fitted.packed = round_rotated(view_of(fitted.weights), encoding.dtype, factors, *feedback,
                                      backend_, kThoroughRounding);
      } else {
        fitted.packed = quantize(fitted.weights, encoding, fitted.has_zeros, inputs, backend_);
      }
      current(part) = fitted.packed->view();
      fitted.weights = {};
      fitted.inputs.reset();
    }
  }

  void write(TbmWriter& writer) {
    for (size_t part = 0; part < parts_.size(); ++part) {
      for (const std::string& name : {parts_[part].name, bias_name(part)}) {
        if (!current_.contains(name)) continue;
        const Tensor& tensor = current_[name];
        writer.add_tensor(name, tensor.encoding, tensor.rows, tensor.cols,
                          {tensor.values, static_cast<size_t>(stored_bytes(tensor))});
      }
    }
  }

  const LayerTask& task_;
  const LayerSpec& spec_ = task_.model.spec().layers[task_.layer];
  const MlpSpec& mlp_ = std::get<MlpSpec>(spec_.feed_forward);
  Backend& backend_;
  Replacements current_;  ///< Fitted as far as the work has come.
  const std::vector<TensorSpec> parts_ = projections_of(task_.model, task_.layer);
  const size_t gate_ = first_of_feed_forward();
  const size_t output_ = gate_ - 1;
  const size_t down_ = parts_.size() - 1;
  const size_t up_ = down_ - 1;  ///< The same as the gate, if they are fused.
  std::vector<Fitted> fitted_{parts_.size()};
  FeedForwardExamples examples_;
};

}  // namespace

void expect_fittable(const ModelSpec& spec) {
  if (spec.lacks_head) {
    fail(ErrorKind::unsupported,
         "calibration needs the output head (lm_head), which this model was saved without; the "
         "method quick works for it");
  }
  for (const LayerSpec& layer : spec.layers) {
    // A mixer is only run, so it may be of any kind that needs no other layer. Whatever a spec
    // gains later is refused until it is named here.
    const LayerSpec known{.mixer = layer.mixer,
                          .feed_forward = layer.feed_forward,
                          .norm_epsilon = layer.norm_epsilon,
                          .has_output_norms = layer.has_output_norms,
                          .residual_scale = layer.residual_scale};
    const bool stands_alone =
        layer.find_attention() == nullptr || !layer.find_attention()->kv_source;
    if (layer == known && stands_alone && std::holds_alternative<MlpSpec>(layer.feed_forward))
      continue;
    fail(ErrorKind::unsupported, "calibration does not know the layers of this ", spec.family,
         " model; the method quick works for it");
  }
}

void fit_layer(const LayerTask& task, TbmWriter& writer) { LayerFit(task).run(writer); }

}  // namespace lacuna
