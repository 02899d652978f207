#include "engine/compress/calibration/calibrate.h"

#include "engine/compress/calibration/fit_layer.h"
#include "engine/compress/calibration/saved_steps.h"
#include "engine/compress/calibration/sensitivity.h"
#include "engine/compress/calibration/step_folder.h"
#include "engine/compress/calibration/text.h"
#include "engine/load/repairs.h"
#include "formats/base/error.h"
#include "formats/base/text_file.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"
#include "tools/cli/terminal.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunkLength = 512;
/// About where a model's answers go visibly wrong. Plain int4 is near 0.2 on a small one.
constexpr double kBadDivergence = 0.35;

/// Of every byte, unlike the model's fingerprint.
std::string identity_of(const Checkpoint& checkpoint, const TextFiles& text) {
  std::string facts =
      concat(write_config(checkpoint.config).dump(), write_text_settings(text).dump(),
             checksum_of(as_bytes(text.tokenizer)));
  for (const MappedFile& file : checkpoint.source.archive.files) {
    facts += concat(' ', checksum_of(file.bytes()));
    file.release();
  }
  return facts;
}

LayerWeights with_replacements(LayerWeights weights, size_t layer, const Replacements& fitted) {
  for (const Part& part : kParts) {
    auto& [tensor, bias] = weights.*part.member;
    const Tensor& replacement = fitted.at(part.tensor_name(layer));
    if (replacement.rows != tensor.rows || replacement.cols != tensor.cols) {
      fail(ErrorKind::malformed, "the saved work on layer ", layer, " is another model's");
    }
    tensor = replacement;
    if (bias.empty()) continue;
    decode(fitted.at(part.tensor_name(layer, ".bias")), 0, 0, bias.size(), bias.data());
  }
  return weights;
}

class Calibration {
 public:
  Calibration(const LoadedModel& model, const TextFiles& text, const Recipe& recipe,
              const SequenceOptions& options, const fs::path& output)
      : model_(model),
        text_(text),
        recipe_(recipe),
        settings_(recipe.calibration.value_or(CalibrationOptions{})),
        options_(options),
        pool_(options.threads),
        processor_{*choose_tier(options.isa).kernels, pool_},
        given_(settings_.text ? std::optional(with_plain_line_ends(read_text_file(*settings_.text)))
                              : std::nullopt),
        workplace_(output, key()) {}

  void run(const fs::path& output) {
    Chunks chunks = gather_text();
    const Chunks held_back(chunks.end() - kHeldBackChunks, chunks.end());
    chunks.resize(chunks.size() - kHeldBackChunks);
    fit_layers(chunks, choose_parts(chunks));
    write_model(model_.checkpoint(), text_, recipe_, output, pool_, fitted_);
    workplace_.clear();
    if (is_file(output)) report(output, held_back);
  }

 private:
  [[nodiscard]] std::string key() const {
    return concat(LACUNA_VERSION, ' ', identity_of(model_.checkpoint(), text_), ' ',
                  static_cast<int>(options_.cache_type), ' ', choose_tier(options_.isa).name, ' ',
                  options_.context, ' ', recipe_.dtype ? info(*recipe_.dtype).name : "", ' ',
                  recipe_.format_version, ' ', pattern_name(recipe_.sparsity), ' ',
                  settings_.tokens, ' ', settings_.seed, ' ', settings_.sparse_fraction, ' ',
                  settings_.tuning_epochs.value_or(SIZE_MAX), ' ', given_.value_or(""));
  }

  [[nodiscard]] Chunks gather_text() const {
    const auto write = [this](const fs::path& path) {
      Sequence sequence(model_, options_);
      const Language* language = text_.tokenizer.empty() ? nullptr : &model_.language();
      save_chunks(path, make_calibration_text(sequence, language, given_, settings_));
    };
    try {
      return workplace_.step("text", write, [this](const fs::path& path) {
        return read_chunks(path, model_.config(), options_.context);
      });
    } catch (const Error&) {
      workplace_.remove_if_empty();
      throw;
    }
  }

  [[nodiscard]] std::vector<PrunedParts> choose_parts(const Chunks& chunks) const {
    const auto choose = [&](const fs::path& path) {
      save_pruned_parts(path, choose_pruned_parts(model_, chunks, recipe_.sparsity,
                                                  settings_.sparse_fraction, processor_));
    };
    return workplace_.step("parts", choose, [this](const fs::path& path) {
      return read_pruned_parts(path, model_.config());
    });
  }

  void fit_layers(const Chunks& chunks, const std::vector<PrunedParts>& pruned) {
    const ModelConfig& config = model_.config();
    Stream dense(config, model_.weights().embedding, chunks, processor_);
    Stream compressed(config, model_.weights().embedding, chunks, processor_);
    Progress progress("Fitting the layers", static_cast<double>(config.layers.size()));
    for (size_t layer = 0; layer < config.layers.size(); ++layer) {
      const LayerWeights& original = model_.weights().layers[layer];
      bool was_done = true;
      const auto fit = [&](const fs::path& path) {
        was_done = false;
        TbmWriter writer(path, kNewestFormatVersion);
        about(concat("layer ", layer), [&] {
          fit_layer({config, recipe_, layer, original, pruned[layer], dense, compressed, processor_,
                     progress},
                    writer);
        });
        writer.finish(Json::Object{});
      };
      const Source& saved =
          saved_.emplace_back(workplace_.step(concat("layer-", layer), fit, read_layer));
      if (was_done && layer == 0) note("Continuing the interrupted calibration");
      for (const StoredTensor& stored : saved.archive.tensors) fitted_[stored.name] = stored.tensor;
      if (was_done) {
        dense.pass_layer(original);
        compressed.pass_layer(with_replacements(original, layer, fitted_));
        progress.skip(1);
      }
      for (const MappedFile& file : saved.archive.files) file.release();
      for (const MappedFile& file : model_.checkpoint().source.archive.files) file.release();
    }
  }

  void report(const fs::path& output, const Chunks& held_back) const {
    const LoadedModel result(open_source(output), {}, std::nullopt);
    Sequence sequence(result, options_);
    Sequence reference(model_, options_);
    const Scores scores = evaluate(sequence, &reference, held_back);
    note(concat(output.string(), ": ", size_text(static_cast<double>(fs::file_size(output))),
                "; on ", scores.tokens, " held-back tokens, KL divergence ",
                fixed(scores.mean_kl, 4), " and top-1 agreement ",
                fixed(100 * scores.top1_agreement, 1), '%'));
    if (scores.mean_kl < kBadDivergence) return;
    warn(concat("the model is badly hurt; ", given_ ? "try without --calibration, or " : "",
                recipe_.sparsity.m == 0
                    ? "use --dtype int8"
                    : "prune less of it with --sparse-fraction, or not at all"));
  }

  const LoadedModel& model_;
  const TextFiles& text_;
  const Recipe& recipe_;
  CalibrationOptions settings_;
  SequenceOptions options_;
  ThreadPool pool_;
  Processor processor_;
  std::optional<std::string> given_;
  Workplace workplace_;
  std::vector<Source> saved_;
  Replacements fitted_;
};

}  // namespace

void write_calibrated_model(const LoadedModel& model, const TextFiles& text, const Recipe& recipe,
                            SequenceOptions options, const fs::path& output) {
  // What would stop the writing should not wait until after an hour of fitting.
  if (recipe.format_version == 1) write_version_1_config(model.config());
  expect_undamaged(model.checkpoint().source);
  if (options.context == 0)
    options.context = std::min(kChunkLength, model.config().trained_context);
  options.context = std::max<size_t>(options.context, 8);
  Calibration(model, text, recipe, options, output).run(output);
}

}  // namespace lacuna
