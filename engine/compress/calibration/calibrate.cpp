#include "engine/compress/calibration/calibrate.h"

#include "engine/compress/calibration/fit_layer.h"
#include "engine/compress/calibration/saved_steps.h"
#include "engine/compress/calibration/sensitivity.h"
#include "engine/compress/calibration/step_folder.h"
#include "engine/compress/calibration/text.h"
#include "engine/load/repairs.h"
#include "formats/base/error.h"
#include "formats/base/os.h"
#include "formats/base/text_file.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunkLength = 512;

std::string identity_of(const Checkpoint& checkpoint, const TextFiles& text) {
  std::string facts = concat(write_config(checkpoint.spec).dump(), write_text_settings(text).dump(),
                             checksum_of(as_bytes(write_tokenizer(text))));
  for (const MappedFile& file : checkpoint.source.archive.files) {
    facts += concat(' ', checksum_of(file.bytes()));
    file.release();
  }
  return facts;
}

void expect_room_for_text(const ModelSpec& spec, const Recipe& recipe) {
  const CalibrationOptions options = recipe.calibration.value_or(CalibrationOptions{});
  const size_t tokens = options.tokens;
  // The residual of the original and of the compressed model, and tuning's inputs and targets.
  const uint64_t copies = recipe.sparsity.m != 0 && options.tuning_epochs != 0U ? 4 : 2;
  const uint64_t bytes_per_token = copies * spec.hidden_size * sizeof(float);
  const uint64_t memory = os::available_memory().value_or(UINT64_MAX);
  if (tokens * bytes_per_token <= memory) return;
  fail(ErrorKind::memory, "calibrating on ", tokens, " tokens needs ",
       size_text(static_cast<double>(tokens * bytes_per_token)), " for their activations, and ",
       size_text(static_cast<double>(memory)), " are free; lower `calibration_tokens`");
}

LayerWeights with_replacements(const LoadedModel& model, size_t layer, const Replacements& fitted) {
  LayerWeights weights = model.weights().layers[layer];
  for (const ProjectionSpec& part : projections_of(model.spec(), layer)) {
    auto& [tensor, bias] = weights.*part.member;
    tensor = fitted.at(part.stem + ".weight");
    if (tensor.rows != part.rows || tensor.cols != part.cols) {
      fail(ErrorKind::malformed, "the saved work on layer ", layer, " is another model's");
    }
    if (part.has_bias) decode(fitted.at(part.stem + ".bias"), 0, 0, bias.size(), bias.data());
  }
  return weights;
}

class Calibration {
 public:
  Calibration(const LoadedModel& model, const TextFiles& text, const Recipe& recipe,
              const InstanceOptions& options, const fs::path& output, const Reporter& reporter)
      : model_(model),
        text_(text),
        recipe_(recipe),
        settings_(recipe.calibration.value_or(CalibrationOptions{})),
        options_(options),
        reporter_(reporter),
        backend_(options.isa, options.threads),
        given_(settings_.text ? std::optional(with_plain_line_ends(read_text_file(*settings_.text)))
                              : std::nullopt),
        steps_(output, key(), reporter.warn) {
    if (given_) warn_unless_utf8(*given_, "the calibration text", reporter.warn);
  }

  std::optional<Scores> run(const fs::path& output) {
    Chunks chunks = gather_text();
    const Chunks held_back(chunks.end() - kHeldBackChunks, chunks.end());
    chunks.resize(chunks.size() - kHeldBackChunks);
    fit_layers(chunks, choose_parts(chunks));
    write_model(model_.checkpoint(), text_, recipe_, output, backend_.pool, reporter_, fitted_);
    steps_.clear();
    return is_file(output) ? std::optional(score(output, held_back)) : std::nullopt;
  }

 private:
  [[nodiscard]] std::string key() const {
    return concat(LACUNA_VERSION, ' ', identity_of(model_.checkpoint(), text_), ' ',
                  static_cast<int>(options_.cache_type), ' ', backend_.tier.name, ' ',
                  options_.context, ' ', recipe_.dtype ? info(*recipe_.dtype).name : "", ' ',
                  recipe_.format_version, ' ', pattern_name(recipe_.sparsity), ' ',
                  settings_.tokens, ' ', settings_.seed, ' ', settings_.sparse_fraction, ' ',
                  settings_.tuning_epochs.value_or(SIZE_MAX), ' ', given_.value_or(""));
  }

  [[nodiscard]] Chunks gather_text() const {
    const auto write = [this](const fs::path& path) {
      const TextCodec* codec = text_.tokenizer.empty() ? nullptr : &model_.codec();
      save_chunks(path,
                  make_calibration_text(model_, codec, options_, given_, settings_, reporter_));
    };
    try {
      return steps_.step("text", write, [this](const fs::path& path) {
        return read_chunks(path, model_.spec(), options_.context);
      });
    } catch (const Error&) {
      steps_.remove_if_empty();
      throw;
    }
  }

  [[nodiscard]] std::vector<PrunedParts> choose_parts(const Chunks& chunks) {
    const auto choose = [&](const fs::path& path) {
      save_pruned_parts(path, choose_pruned_parts(model_, chunks, recipe_.sparsity,
                                                  settings_.sparse_fraction, backend_, reporter_));
    };
    return steps_.step("parts", choose, [this](const fs::path& path) {
      return read_pruned_parts(path, model_.spec());
    });
  }

  void fit_layers(const Chunks& chunks, const std::vector<PrunedParts>& pruned) {
    const ModelSpec& spec = model_.spec();
    ResidualStream dense(model_, chunks, backend_);
    ResidualStream compressed(model_, chunks, backend_);
    const auto progress =
        reporter_.start("Fitting the layers", static_cast<double>(spec.layers.size()));
    for (size_t layer = 0; layer < spec.layers.size(); ++layer) {
      const LayerWeights& original = model_.weights().layers[layer];
      bool was_done = true;
      const auto fit = [&](const fs::path& path) {
        was_done = false;
        TbmWriter writer(path, kNewestFormatVersion);
        about(concat("layer ", layer), [&] {
          fit_layer({spec, recipe_, layer, original, pruned[layer], dense, compressed, backend_,
                     *progress},
                    writer);
        });
        writer.finish(Json::Object{});
      };
      const Source& saved =
          saved_.emplace_back(steps_.step(concat("layer-", layer), fit, read_layer));
      if (was_done && layer == 0) reporter_.note("Continuing the interrupted calibration");
      for (const StoredTensor& stored : saved.archive.tensors) fitted_[stored.name] = stored.tensor;
      if (was_done) {
        dense.pass_layer(original);
        compressed.pass_layer(with_replacements(model_, layer, fitted_));
        progress->skip(1);
      }
      for (const MappedFile& file : saved.archive.files) file.release();
      for (const MappedFile& file : model_.checkpoint().source.archive.files) file.release();
    }
  }

  [[nodiscard]] Scores score(const fs::path& output, const Chunks& held_back) const {
    const LoadedModel written(open_source(output), {}, std::nullopt);
    Instance result(written, options_);
    Instance reference(model_, options_);
    return evaluate(result, &reference, held_back, reporter_);
  }

  const LoadedModel& model_;
  const TextFiles& text_;
  const Recipe& recipe_;
  CalibrationOptions settings_;
  InstanceOptions options_;
  const Reporter& reporter_;
  Backend backend_;
  std::optional<std::string> given_;
  StepFolder steps_;
  std::vector<Source> saved_;
  Replacements fitted_;
};

}  // namespace

std::optional<Scores> write_calibrated_model(const LoadedModel& model, const TextFiles& text,
                                             const Recipe& recipe, InstanceOptions options,
                                             const fs::path& output, const Reporter& reporter) {
  // What would stop the writing should not wait until after an hour of fitting.
  if (recipe.format_version == 1) write_version_1_config(model.spec());
  expect_fittable(model.spec());
  expect_room_for_text(model.spec(), recipe);
  expect_undamaged(model.checkpoint().source);
  if (options.context == 0) {
    options.context = std::min(kChunkLength, model.spec().trained_context);
  }
  options.context = std::max<size_t>(options.context, 8);
  return Calibration(model, text, recipe, options, output, reporter).run(output);
}

}  // namespace lacuna
