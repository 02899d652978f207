#include "engine/compress/calibration/fit_layer.h"

#include "engine/compress/calibration/prune.h"
#include "engine/compress/calibration/quantize.h"
#include "engine/compress/calibration/tune.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

// Places in kParts.
constexpr size_t kOutput = 3;
constexpr size_t kGate = 4;
constexpr size_t kUp = 5;
constexpr size_t kDown = 6;

/// With less text, tuning learns it by heart: it helps at 190, and not at 21.
constexpr size_t kTuningTokensPerChannel = 64;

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
      : task_(task), processor_(task.processor), current_(task.original) {}

  void run(TbmWriter& writer) {
    fit_readers(Stage::query_key_value);
    for (size_t part = 0; part < kOutput; ++part) pack(part);
    fit_writer(kOutput);
    pack(kOutput);
    task_.compressed.pass_half(current_);
    fit_readers(Stage::gate_up);
    // Reordering and tuning need floats. Without them, rounding first lets `down` mend it.
    const bool is_pruned = task_.pruned[kGate] || task_.pruned[kUp] || task_.pruned[kDown];
    if (!is_pruned)
      for (const size_t part : {kGate, kUp}) pack(part);
    fit_writer(kDown);
    if (is_pruned) {
      tune();
      for (const size_t part : {kGate, kUp}) pack(part);
    }
    pack(kDown);
    task_.compressed.pass_half(current_);
    write(writer);
  }

 private:
  struct Fitted {
    Matrix weights;
    Encoding encoding;
    bool has_zeros = false;
    std::shared_ptr<const InputStatistics> inputs;
    std::optional<PackedTensor> packed;
  };

  Projection& current(size_t part) { return current_.*kParts[part].member; }
  [[nodiscard]] Matrix original(size_t part) const {
    return decode_matrix((task_.original.*kParts[part].member).weights);
  }

  /// The projections that read a normalized residual.
  void fit_readers(Stage stage) {
    Matrix products;
    Matrix cross;
    for (size_t chunk = 0; chunk < task_.dense.chunks(); ++chunk) {
      const Matrix inputs = transposed(task_.compressed.input(current_, chunk, stage));
      const Matrix dense = transposed(task_.dense.input(task_.original, chunk, stage));
      accumulate(products, gram(inputs, processor_));
      accumulate(cross, row_products(inputs, dense, processor_));
    }
    const auto inputs = std::make_shared<const InputStatistics>(std::move(products));
    for (size_t part = 0; part < kParts.size(); ++part) {
      if (kParts[part].stage != stage) continue;
      const Matrix weights = original(part);
      const Matrix wanted = row_products(weights, cross, processor_);
      fit(part, weights, inputs->ideal_weights(wanted, weights, processor_), inputs);
    }
  }

  /// A projection that adds to the residual. Its target is the dense model's residual.
  void fit_writer(size_t part) {
    task_.dense.pass_half(task_.original);
    const std::vector<float>& bias = current(part).bias;
    Matrix products;
    Matrix wanted;
    for (size_t chunk = 0; chunk < task_.dense.chunks(); ++chunk) {
      const Matrix& goal = task_.dense.residual(chunk);
      const Vector emphasis = emphasis_of(goal);
      Matrix outputs = goal - task_.compressed.residual(chunk);
      if (part == kDown && is_tuned()) keep_example(chunk, outputs, emphasis);
      if (!bias.empty()) outputs.rowwise() -= Eigen::RowVectorXf::Map(bias.data(), outputs.cols());
      const Matrix inputs = transposed(emphasis.asDiagonal() *
                                       task_.compressed.input(current_, chunk, kParts[part].stage));
      accumulate(products, gram(inputs, processor_));
      accumulate(wanted,
                 row_products(transposed(emphasis.asDiagonal() * outputs), inputs, processor_));
    }
    const auto inputs = std::make_shared<InputStatistics>(std::move(products));
    const Matrix weights = original(part);
    Matrix ideal = inputs->ideal_weights(wanted, weights, processor_);
    if (part == kDown && task_.pruned[kDown] && !obeys_pattern(weights)) {
      reorder_channels(ideal, *inputs);
    }
    fit(part, weights, ideal, inputs);
  }

  static Occupancy occupancy_of(const Matrix& weights) {
    Occupancy occupancy;
    for (Index row = 0; row < weights.rows(); ++row) {
      occupancy.include({&weights(row, 0), static_cast<size_t>(weights.cols())});
    }
    return occupancy;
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
    const Dtype dtype =
        choose_dtype(task_.recipe, task_.config, Role::projection, tensor.encoding.dtype);
    Fitted& fitted = fitted_[part];
    const Pattern pattern = task_.recipe.sparsity;
    fitted.encoding =
        task_.pruned[part]
            ? choose_encoding(dtype, pattern, tensor.cols, kNewestFormatVersion)
            : choose_encoding(dtype, occupancy_of(original), tensor.cols, kNewestFormatVersion);
    fitted.has_zeros = task_.pruned[part] || fitted.encoding.pattern.m != 0;
    if (task_.pruned[part] && !obeys_pattern(original)) {
      fitted.weights = prune(ideal, pattern, *inputs, processor_);
    } else {
      // A model that was trained sparse keeps its masks.
      fitted.weights = fitted.has_zeros ? refit(ideal, original, *inputs, processor_) : ideal;
    }
    fitted.inputs = std::move(inputs);
    tensor = view_of(fitted.weights);
    task_.progress.advance(static_cast<double>(original.size()) / layer_size());
  }

  [[nodiscard]] double layer_size() const {
    double size = 0;
    for (const Part& part : kParts) {
      const Tensor& tensor = (task_.original.*part.member).weights;
      size += static_cast<double>(tensor.rows * tensor.cols);
    }
    return size;
  }

  /// The feed-forward channels may come in any order, at no cost at run time.
  void reorder_channels(Matrix& down, InputStatistics& inputs) {
    const std::vector<Index> order = balanced_order(down, task_.recipe.sparsity.m, inputs);
    down = Matrix(down(Eigen::all, order));
    inputs.reorder(order);
    for (const size_t part : {kGate, kUp}) {
      fitted_[part].weights = Matrix(fitted_[part].weights(order, Eigen::all));
      current(part).weights = view_of(fitted_[part].weights);
      const std::vector<float> bias = current(part).bias;
      for (size_t i = 0; i < bias.size(); ++i) current(part).bias[i] = bias[order[i]];
    }
  }

  [[nodiscard]] CalibrationOptions options() const {
    return task_.recipe.calibration.value_or(CalibrationOptions{});
  }

  [[nodiscard]] size_t tuning_epochs() const {
    const bool has_enough_text =
        task_.dense.tokens() >= kTuningTokensPerChannel * task_.config.feed_forward_size;
    return options().tuning_epochs.value_or(has_enough_text ? 4 : 0);
  }

  [[nodiscard]] bool is_tuned() const { return tuning_epochs() != 0 && !fitted_[kGate].packed; }

  void keep_example(size_t chunk, const Matrix& outputs, const Vector& emphasis) {
    const Index length = outputs.rows();
    if (chunk == 0) {
      const auto tokens = static_cast<Index>(task_.dense.tokens());
      examples_ = {Matrix(tokens, outputs.cols()), Matrix(tokens, outputs.cols()), Vector(tokens)};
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
    tune_feed_forward(tuned(kGate), tuned(kUp), tuned(kDown), examples_, tuning_epochs(),
                      options().seed + task_.layer, processor_);
    examples_ = {};
  }

  void pack(size_t part) {
    Fitted& fitted = fitted_[part];
    fitted.packed =
        quantize(fitted.weights, fitted.encoding, fitted.has_zeros, *fitted.inputs, processor_);
    current(part).weights = fitted.packed->view();
    fitted.weights = {};
    fitted.inputs.reset();
  }

  void write(TbmWriter& writer) {
    for (size_t part = 0; part < kParts.size(); ++part) {
      const auto& [tensor, bias] = current(part);
      writer.add_tensor(kParts[part].tensor_name(task_.layer), tensor.encoding, tensor.rows,
                        tensor.cols, {tensor.values, static_cast<size_t>(stored_bytes(tensor))});
      if (bias.empty()) continue;
      writer.add_tensor(
          kParts[part].tensor_name(task_.layer, ".bias"), {}, 1, bias.size(),
          {reinterpret_cast<const uint8_t*>(bias.data()), bias.size() * sizeof(float)});
    }
  }

  const LayerTask& task_;
  Processor processor_;
  LayerWeights current_;  ///< Fitted as far as the work has come.
  std::array<Fitted, kParts.size()> fitted_;
  FeedForwardExamples examples_;
};

}  // namespace

void fit_layer(const LayerTask& task, TbmWriter& writer) { LayerFit(task).run(writer); }

}  // namespace lacuna
