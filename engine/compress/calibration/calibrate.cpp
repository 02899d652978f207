#include "engine/compress/calibration/calibrate.h"

#include "engine/compress/calibration/fit_layer.h"
#include "engine/compress/calibration/pruning_costs.h"
#include "engine/compress/recode.h"
#include "engine/compress/sample_text.h"
#include "engine/compress/saved_steps.h"
#include "formats/base/os.h"
#include "formats/weights/codec.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

/// After the others, only to judge the result.
constexpr size_t kJudgingChunks = 4;

struct TextKind {
  size_t chunk_length;
  Style style;
};

/// The errors of rounding alone are small, and it takes more varied text to learn them.
TextKind text_kind(const Recipe& recipe) {
  if (recipe.sparsity.m != 0) return {512, {}};
  return {256, kVariedStyle};
}

void expect_same_shapes(const LoadedModel& model, size_t layer, const Source& saved) {
  const std::vector<StoredTensor>& tensors = saved.archive.tensors;
  const auto fits = [&](const StoredTensor& stored) {
    const ModelTensor* own = model.checkpoint().find(stored.name);
    return own != nullptr && own->spec.rows == stored.tensor.rows &&
           own->spec.cols == stored.tensor.cols;
  };
  if (tensors.size() >= projections_of(model, layer).size() && std::ranges::all_of(tensors, fits))
    return;
  fail(ErrorKind::malformed, "the saved work on layer ", layer, " is another model's");
}

}  // namespace

Calibration::Calibration(Job& job)
    : job_(job),
      machine_(job.machine_for(text_kind(job.recipe).chunk_length)),
      chunks_(divide_up(job.recipe.calibration.tokens.value_or(kUsualCalibrationTokens),
                        machine_.context)) {
  expect_fittable(job.source.spec());
  const uint64_t memory = os::available_memory().value_or(UINT64_MAX);
  if (activation_bytes() <= memory) return;
  fail(ErrorKind::memory, "calibrating on ", chunks_ * machine_.context, " tokens needs ",
       size_text(static_cast<double>(activation_bytes())), " for their activations, and ",
       size_text(static_cast<double>(memory)), " are free; lower `calibration_tokens`");
}

uint64_t Calibration::activation_bytes() const {
  const Recipe& recipe = job_.recipe;
  // The residual of the original and of the compressed model, and tuning's inputs and targets.
  const uint64_t copies = recipe.sparsity.m != 0 && recipe.calibration.tuning_epochs != 0U ? 4 : 2;
  return copies * chunks_ * machine_.context * job_.model.spec().hidden_size * sizeof(float);
}

uint64_t Calibration::working_bytes() const {
  // The fit of the widest input holds about this many square matrices, and copies of its weights.
  constexpr uint64_t kSquares = 6;
  constexpr uint64_t kCopies = 8;
  uint64_t floats = 0;
  for (const TensorSpec& tensor : tensor_specs(job_.model.spec())) {
    if (tensor.role != Role::projection) continue;
    floats = std::max(floats, (kSquares * tensor.cols + kCopies * tensor.rows) * tensor.cols);
  }
  return activation_bytes() + floats * sizeof(float);
}

Chunks Calibration::write_text() const {
  const uint64_t seed = job_.recipe.calibration.seed;
  const size_t count = chunks_ + kJudgingChunks;
  InstanceOptions machine = machine_;
  CalibrationSampler sampler(job_.source, job_.codec(), machine, count, seed,
                             text_kind(job_.recipe).style);
  Chunks chunks;
  if (job_.given_text) {
    chunks = take_given_text(*job_.given_text, job_.source.codec().tokenizer(), sampler, chunks_,
                             seed, job_.reporter.warn);
  }
  sampler.fill(
      chunks, count,
      *job_.reporter.start("Writing calibration text", static_cast<double>(count - chunks.size())));
  return chunks;
}

const Chunks& Calibration::all_text() {
  if (!text_) {
    text_ = job_.steps.step(
        "text", [this] { return write_text(); }, save_chunks,
        [this](const fs::path& path) {
          return read_chunks(path, job_.model.spec(), machine_.context, chunks_ + kJudgingChunks);
        });
  }
  return *text_;
}

Chunks Calibration::fitting_text() {
  return {all_text().begin(), all_text().end() - kJudgingChunks};
}

Chunks Calibration::held_back_text() {
  return {all_text().end() - kJudgingChunks, all_text().end()};
}

Sensitivities Calibration::pruning_costs() {
  return job_.steps.step(
      "parts", [this] { return measure_pruning_costs(job_, fitting_text()); }, save_sensitivities,
      [this](const fs::path& path) { return read_sensitivities(path, job_.model.spec(), true); });
}

void Calibration::fit_layers(const Plan& plan) {
  const LoadedModel& model = job_.source;
  const ModelSpec& spec = model.spec();
  const Chunks chunks = fitting_text();
  ResidualStream dense(model, chunks, job_.backend);
  ResidualStream compressed(model, chunks, job_.backend);
  const auto progress =
      job_.reporter.start("Fitting the layers", static_cast<double>(spec.layers.size()));
  for (size_t layer = 0; layer < spec.layers.size(); ++layer) {
    const std::string step = concat("layer-", layer);
    std::optional<Source> earlier = job_.steps.find(step, read_tensors);
    const bool was_done = earlier.has_value();
    if (!was_done) {
      TbmWriter writer(job_.steps.path_of(step), kNewestFormatVersion);
      about(concat("layer ", layer), [&] {
        fit_layer({model, job_.recipe, plan, layer, dense, compressed, job_.backend, *progress},
                  writer);
      });
      writer.finish(Json::Object{});
    }
    const Source& saved = saved_.emplace_back(was_done ? std::move(*earlier)
                                                       : read_tensors(job_.steps.path_of(step)));
    for (const StoredTensor& stored : saved.archive.tensors) fitted_[stored.name] = stored.tensor;
    if (was_done) {
      expect_same_shapes(model, layer, saved);
      dense.pass_layer();
      compressed.pass_layer(fitted_);
      progress->skip(1);
    }
    for (const MappedFile& file : saved.archive.files) file.release();
    for (const MappedFile& file : model.checkpoint().source.archive.files) file.release();
  }
}

std::optional<PackedTensor> Calibration::make(const ModelTensor& tensor) const {
  const auto found = fitted_.find(tensor.spec.name);
  if (found == fitted_.end()) return std::nullopt;
  if (tensor.spec.role == Role::projection) return PackedTensor::copy_of(found->second);
  const Dtype dtype =
      choose_dtype(job_.recipe, job_.model.spec(), tensor.spec.role, tensor.tensor.encoding);
  return recode(found->second, {dtype, {}, job_.recipe.format_version}, job_.backend.pool);
}

}  // namespace lacuna
