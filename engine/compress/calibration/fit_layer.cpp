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
  explicit LayerFit(const LayerTask& task)
      : task_(task), backend_(task.backend), current_(task.original) {}

  void run(TbmWriter& writer) {
    fit_to_outputs(Stage::mixer);
    pack_stage(Stage::mixer);
    fit_last_of_half(output_);
    pack_stage(Stage::output);
    task_.compressed.pass_half(current_);
    fit_to_outputs(Stage::gate_up);
    // Reordering and tuning need floats. Without them, rounding first lets `down` mend it.
    const bool is_pruned =
        choice(gate_).is_pruned || choice(up_).is_pruned || choice(down_).is_pruned;
    if (!is_pruned) pack_stage(Stage::gate_up);
    fit_last_of_half(down_);
    if (is_pruned) {
      tune();
      pack_stage(Stage::gate_up);
    }
    pack_stage(Stage::down);
    task_.compressed.pass_half(current_);
    write(writer);
  }

 private:
  struct Fitted {
    Matrix weights;
    bool has_zeros = false;
    std::shared_ptr<const InputStatistics> inputs;
    std::optional<PackedTensor> packed;
  };

  [[nodiscard]] size_t place_of(Projection LayerWeights::*member) const {
    return std::ranges::find(parts_, member, &ProjectionSpec::member) - parts_.begin();
  }
  [[nodiscard]] const Choice& choice(size_t part) const {
    return task_.plan.at(parts_[part].stem + ".weight");
  }
  Projection& current(size_t part) { return current_.*parts_[part].member; }
  [[nodiscard]] Matrix original(size_t part) const {
    return decode_matrix((task_.original.*parts_[part].member).weights);
  }

  [[nodiscard]] Correction correction(Correction if_only_rounded) const {
    return task_.recipe.sparsity.m != 0 ? kPruned : if_only_rounded;
  }

  /// Projections whose targets are their outputs in the dense model.
  void fit_to_outputs(Stage stage) {
    Matrix products;
    Matrix cross;
    for (size_t chunk = 0; chunk < task_.dense.chunks(); ++chunk) {
      const Matrix inputs = transposed(task_.compressed.input(current_, chunk, stage));
      const Matrix dense = transposed(task_.dense.input(task_.original, chunk, stage));
      accumulate(products, gram(inputs, backend_));
      accumulate(cross, row_products(inputs, dense, backend_));
    }
    const auto inputs = std::make_shared<const InputStatistics>(std::move(products));
    for (size_t part = 0; part < parts_.size(); ++part) {
      if (parts_[part].stage != stage) continue;
      const Matrix weights = original(part);
      const Matrix wanted = row_products(weights, cross, backend_);
      fit(part, weights,
          inputs->ideal_weights(wanted, weights, correction(kRoundedOutputs), backend_), inputs);
    }
  }

  void fit_last_of_half(size_t part) {
    // Through a norm, the projection cannot aim at the residual.
    if (spec_.has_output_norms) fit_to_outputs(parts_[part].stage);
    task_.dense.pass_half(task_.original);
    if (!spec_.has_output_norms) fit_to_residual(part);
  }

  /// A projection that adds to the residual. Its target is the dense model's residual.
  void fit_to_residual(size_t part) {
    const std::vector<float>& bias = current(part).bias;
    Matrix products;
    Matrix wanted;
    for (size_t chunk = 0; chunk < task_.dense.chunks(); ++chunk) {
      const Matrix& goal = task_.dense.residual(chunk);
      const Vector emphasis = emphasis_of(goal);
      Matrix outputs = goal - task_.compressed.residual(chunk);
      if (part == down_ && is_tuned()) keep_example(chunk, outputs, emphasis);
      if (!bias.empty()) outputs.rowwise() -= Eigen::RowVectorXf::Map(bias.data(), outputs.cols());
      const Matrix inputs = transposed(emphasis.asDiagonal() *
                                       task_.compressed.input(current_, chunk, parts_[part].stage));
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
    Tensor& tensor = current(part).weights;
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
    for (const ProjectionSpec& part : parts_) size += static_cast<double>(part.rows * part.cols);
    return size;
  }

  /// The feed-forward channels may come in any order, at no cost at run time.
  void reorder_channels(Matrix& down, InputStatistics& inputs) {
    const std::vector<Index> order = balanced_order(down, task_.recipe.sparsity.m, inputs);
    down = Matrix(down(Eigen::indexing::all, order));
    inputs.reorder(order);
    for (const size_t part : {gate_, up_}) {
      fitted_[part].weights = Matrix(fitted_[part].weights(order, Eigen::indexing::all));
      current(part).weights = view_of(fitted_[part].weights);
      const std::vector<float> bias = current(part).bias;
      for (size_t i = 0; i < bias.size(); ++i) current(part).bias[i] = bias[order[i]];
    }
  }

  [[nodiscard]] const CalibrationOptions& options() const { return task_.recipe.calibration; }

  [[nodiscard]] size_t tuning_epochs() const {
    const bool has_enough_text =
        task_.dense.tokens() >= kTuningTokensPerChannel * spec_.feed_forward.width;
    return options().tuning_epochs.value_or(has_enough_text ? 4 : 0);
  }

  /// Reordering and tuning know three projections that add straight to the residual.
  [[nodiscard]] bool is_plain_feed_forward() const {
    return !spec_.feed_forward.is_fused && !spec_.has_output_norms;
  }

  [[nodiscard]] bool is_tuned() const {
    return tuning_epochs() != 0 && is_plain_feed_forward() && !fitted_[gate_].packed;
  }

  void keep_example(size_t chunk, const Matrix& outputs, const Vector& emphasis) {
    const Index length = outputs.rows();
    if (chunk == 0) {
      const auto tokens = static_cast<Index>(task_.dense.tokens());
      examples_ = {Matrix(tokens, outputs.cols()), Matrix(tokens, outputs.cols()), Vector(tokens),
                   spec_.feed_forward.activation};
    }
    const Index first = length * static_cast<Index>(chunk);
    examples_.inputs.middleRows(first, length) =
        task_.compressed.input(current_, chunk, Stage::gate_up);
    examples_.outputs.middleRows(first, length) = outputs;
    examples_.emphasis.segment(first, length) = emphasis;
  }

  void tune() {
    if (!is_tuned()) return;
    const auto tuned = [this](size_t part) {
      return TunedProjection{fitted_[part].weights, current(part).bias,
                             fitted_[part].inputs->spread};
    };
    tune_feed_forward(tuned(gate_), tuned(up_), tuned(down_), examples_, tuning_epochs(),
                      options().seed + task_.layer, backend_);
    examples_ = {};
  }

  /// The parts of a stage share their input, and so their rotation.
  [[nodiscard]] Vector choose_rotation(Stage stage, const InputStatistics& inputs) const {
    std::vector<Vector> columns;
    for (size_t part = 0; part < parts_.size(); ++part) {
      if (parts_[part].stage != stage) continue;
      columns.push_back(column_energy(view_of(fitted_[part].weights), backend_.pool));
    }
    return choose_factors(with_energy_floor(inputs.spread.cwiseAbs2()), columns, true);
  }

  void pack_stage(Stage stage) {
    Vector factors;
    std::optional<Feedback> feedback;
    for (size_t part = 0; part < parts_.size(); ++part) {
      if (parts_[part].stage != stage) continue;
      Fitted& fitted = fitted_[part];
      const InputStatistics& inputs = *fitted.inputs;
      if (!fitted.weights.allFinite()) {
        fail(ErrorKind::numeric, "the fit gave NaN or infinite weights");
      }
      if (factors.size() == 0) factors = choose_rotation(stage, inputs);
      const Encoding encoding = choice(part).encoding;
      if (encoding.layout == Layout::rotated) {
        if (!feedback) feedback.emplace(inputs.moments(), factors, backend_);
        fitted.packed = round_rotated(view_of(fitted.weights), encoding.dtype, factors, *feedback,
                                      backend_, kThoroughRounding);
      } else {
        fitted.packed = quantize(fitted.weights, encoding, fitted.has_zeros, inputs, backend_);
      }
      current(part).weights = fitted.packed->view();
      fitted.weights = {};
      fitted.inputs.reset();
    }
  }

  void write(TbmWriter& writer) {
    for (size_t part = 0; part < parts_.size(); ++part) {
      const auto& [tensor, bias] = current(part);
      writer.add_tensor(parts_[part].stem + ".weight", tensor.encoding, tensor.rows, tensor.cols,
                        {tensor.values, static_cast<size_t>(stored_bytes(tensor))});
      if (bias.empty()) continue;
      writer.add_tensor(
          parts_[part].stem + ".bias", {}, 1, bias.size(),
          {reinterpret_cast<const uint8_t*>(bias.data()), bias.size() * sizeof(float)});
    }
  }

  const LayerTask& task_;
  const LayerSpec& spec_ = task_.spec.layers[task_.layer];
  Backend& backend_;
  LayerWeights current_;  ///< Fitted as far as the work has come.
  const std::vector<ProjectionSpec> parts_ = projections_of(task_.spec, task_.layer);
  const size_t output_ = place_of(&LayerWeights::output);
  const size_t up_ = place_of(&LayerWeights::up);
  const size_t gate_ = spec_.feed_forward.is_fused ? up_ : place_of(&LayerWeights::gate);
  const size_t down_ = place_of(&LayerWeights::down);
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
                          .attention = layer.attention,
                          .convolution = layer.convolution,
                          .delta_net = layer.delta_net,
                          .feed_forward = layer.feed_forward,
                          .norm_epsilon = layer.norm_epsilon,
                          .has_output_norms = layer.has_output_norms};
    if (layer == known && !layer.attention.kv_source) continue;
    fail(ErrorKind::unsupported, "calibration does not know the layers of this ", spec.family,
         " model; the method quick works for it");
  }
}

void fit_layer(const LayerTask& task, TbmWriter& writer) { LayerFit(task).run(writer); }

}  // namespace lacuna
