#include "tools/convert/calibration/calibrate.h"

#include "engine/model/repairs.h"
#include "formats/codec.h"
#include "formats/encoding.h"
#include "formats/error.h"
#include "formats/json_field.h"
#include "formats/tbm_reader.h"
#include "formats/text_file.h"
#include "tools/convert/calibration/fit_layer.h"
#include "tools/convert/calibration/sensitivity.h"
#include "tools/convert/calibration/text.h"
#include "tools/convert/calibration/workplace.h"
#include "tools/terminal/terminal.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunkLength = 512;
/// About where a model's answers go visibly wrong. Plain int4 is near 0.2 on a small one.
constexpr double kBadDivergence = 0.35;

/// All that is decided before the first layer.
struct Groundwork {
  Chunks chunks;
  std::vector<PrunedParts> pruned;

  void save(const fs::path& path) const {
    Json::Array texts;
    Json::Array layers;
    for (const auto& chunk : chunks) texts.push_back(Json::array_of(chunk));
    for (const PrunedParts& parts : pruned) layers.push_back(Json::array_of(parts));
    OutputFile file(path);
    file.write(as_bytes(Json(Json::Object{{"chunks", texts}, {"pruned", layers}}).dump()));
    file.commit();
  }

  static Groundwork load(const fs::path& path, const ModelConfig& config, size_t length) {
    const Json json = Json::parse_file(path);
    const JsonField root(json, path.string());
    Groundwork work{{}, std::vector<PrunedParts>(config.layers.size())};
    for (const JsonField& chunk : root["chunks"].items()) {
      std::vector<Token>& tokens = work.chunks.emplace_back();
      for (const JsonField& token : chunk.items()) {
        tokens.push_back(static_cast<Token>(token.count(0, config.vocabulary - 1)));
      }
      if (tokens.size() != length) chunk.reject(concat(length, " tokens"));
    }
    if (work.chunks.size() <= kHeldBackChunks) root["chunks"].reject("more chunks");
    for (size_t i = 0; i < work.pruned.size() * kParts.size(); ++i) {
      const JsonField layer = root["pruned"].items().at(i / kParts.size());
      work.pruned[i / kParts.size()][i % kParts.size()] =
          layer.items().at(i % kParts.size()).boolean(false);
    }
    return work;
  }
};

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
  Calibration(const LoadedModel& model, const Recipe& recipe, const SequenceOptions& options,
              const fs::path& output)
      : model_(model),
        recipe_(recipe),
        settings_(recipe.calibration.value_or(CalibrationOptions{})),
        options_(options),
        pool_(options.threads),
        processor_{*choose_tier(options.isa).kernels, pool_},
        given_(settings_.text ? std::optional(with_plain_line_ends(read_text_file(*settings_.text)))
                              : std::nullopt),
        workplace_(output, key()) {}

  void run(const TextFiles& text, const fs::path& output) {
    Groundwork work = lay_groundwork(!text.tokenizer.empty());
    const Chunks held_back(work.chunks.end() - kHeldBackChunks, work.chunks.end());
    work.chunks.resize(work.chunks.size() - kHeldBackChunks);
    fit_layers(work);
    write_model(model_.checkpoint(), text, recipe_, output, pool_, fitted_);
    workplace_.clear();
    if (is_file(output)) report(output, held_back);
  }

 private:
  [[nodiscard]] std::string key() const {
    return concat(LACUNA_VERSION, ' ', model_.fingerprint(), ' ', choose_tier(options_.isa).name,
                  ' ', options_.context, ' ', recipe_.dtype ? info(*recipe_.dtype).name : "", ' ',
                  recipe_.format_version, ' ', pattern_name(recipe_.sparsity), ' ',
                  settings_.tokens, ' ', settings_.seed, ' ', settings_.sparse_fraction, ' ',
                  settings_.tuning_epochs.value_or(SIZE_MAX), ' ', given_.value_or(""));
  }

  Groundwork lay_groundwork(bool has_tokenizer) {
    const fs::path path = workplace_.path_of("text");
    if (is_file(path)) return Groundwork::load(path, model_.config(), options_.context);
    try {
      Sequence sequence(model_, options_);
      Groundwork work;
      work.chunks = make_calibration_text(sequence, has_tokenizer ? &model_.language() : nullptr,
                                          given_, settings_);
      work.pruned =
          choose_pruned_parts(model_, {work.chunks.begin(), work.chunks.end() - kHeldBackChunks},
                              recipe_.sparsity, settings_.sparse_fraction, processor_);
      work.save(path);
      return work;
    } catch (const Error&) {
      workplace_.remove_if_empty();
      throw;
    }
  }

  void fit_layers(const Groundwork& work) {
    const ModelConfig& config = model_.config();
    Stream dense(config, model_.weights().embedding, work.chunks, processor_);
    Stream compressed(config, model_.weights().embedding, work.chunks, processor_);
    Progress progress("Fitting the layers", static_cast<double>(config.layers.size()));
    for (size_t layer = 0; layer < config.layers.size(); ++layer) {
      const LayerWeights& original = model_.weights().layers[layer];
      const fs::path path = workplace_.path_of(concat("layer-", layer));
      const bool was_done = is_file(path);
      if (was_done && layer == 0) note("Continuing the interrupted calibration");
      if (!was_done) {
        TbmWriter writer(path, kNewestFormatVersion);
        about(concat("layer ", layer), [&] {
          fit_layer({config, recipe_, layer, original, work.pruned[layer], dense, compressed,
                     processor_, progress},
                    writer);
        });
        writer.finish(Json::Object{});
      }
      const Source& saved = saved_.emplace_back(Source{path.string(), read_tbm_file(path)});
      expect_checksums(saved);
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
    warn(recipe_.sparsity.m == 0
             ? "the model is badly hurt; use --dtype int8"
             : "the model is badly hurt; prune less of it with --sparse-fraction, or not at all");
  }

  const LoadedModel& model_;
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
  expect_checksums(model.checkpoint().source);
  if (options.context == 0)
    options.context = std::min(kChunkLength, model.config().trained_context);
  options.context = std::max<size_t>(options.context, 8);
  Calibration(model, recipe, options, output).run(text, output);
}

}  // namespace lacuna
