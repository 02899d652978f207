#include "tools/cli/convert.h"

#include "engine/compress/calibration/calibrate.h"
#include "engine/compress/convert.h"
#include "formats/base/error.h"
#include "formats/base/text_file.h"
#include "formats/weights/encoding.h"
#include "tools/cli/engine_options.h"

namespace lacuna {
namespace {

void warn_of_stored_zeros(const ModelSpec& spec, const Recipe& recipe) {
  const Pattern pattern = recipe.sparsity;
  if (pattern.m == 0) return;
  for (const TensorSpec& tensor : tensor_specs(spec)) {
    if (tensor.role != Role::projection) continue;
    const size_t width = tensor.cols;
    if (width % pattern.m != 0) {
      return warn(concat("groups of ", pattern.m, " do not divide the model's rows of ", width,
                         ", so those tensors may be stored with their zeros, and gain no speed"));
    }
    if (recipe.dtype &&
        choose_encoding(*recipe.dtype, pattern, width, recipe.format_version).pattern.m == 0) {
      return warn(concat(pattern_name(pattern), " saves no room in ", info(*recipe.dtype).name,
                         ", so tensors are stored with their zeros, and gain no speed"));
    }
  }
}

void check_before_writing(const Checkpoint& checkpoint, const TextFiles& text,
                          const Recipe& recipe) {
  try {
    if (recipe.format_version > 1)
      about(checkpoint.source.name, [&] { std::ignore = TextCodec(text); });
  } catch (const Error& error) {
    // Logits need no tokenizer, and a later Lacuna may have a step that this one lacks.
    if (!text.tokenizer.empty() && error.kind() != ErrorKind::unsupported) throw;
    warn(concat("the result will not run on text: ", error.what()));
  }
  warn_unless_utf8(text.chat_template, "the chat template", warn);
  warn_of_stored_zeros(checkpoint.spec, recipe);
}

void report_quality(const ConvertArguments& arguments, const Scores& scores) {
  // About where a model's answers go visibly wrong. Plain int4 is near 0.2 on a small one.
  constexpr double kBadDivergence = 0.35;
  const Recipe& recipe = arguments.recipe;
  note(concat(arguments.output, ": ",
              size_text(static_cast<double>(std::filesystem::file_size(arguments.output))), "; on ",
              scores.tokens, " held-back tokens, KL divergence ", fixed(scores.mean_kl, 4),
              " and top-1 agreement ", fixed(100 * scores.top1_agreement, 1), '%'));
  if (scores.mean_kl < kBadDivergence) return;
  const bool has_given_text = recipe.calibration && recipe.calibration->text;
  warn(concat("the model is badly hurt; ", has_given_text ? "try without --calibration, or " : "",
              recipe.sparsity.m == 0 ? "use --dtype int8"
                                     : "prune less of it with --sparse-fraction, or not at all"));
}

}  // namespace

void check_recipe(const Recipe& recipe) {
  for (const std::optional<Dtype> dtype : {recipe.dtype, recipe.head_dtype}) {
    if (recipe.format_version == 1 && dtype && info(*dtype).is_integer) {
      fail(ErrorKind::invalid_argument, "format version 1 has no ", info(*dtype).name,
           "; use version 2, or a float type");
    }
  }
  if (!recipe.calibration || recipe.sparsity.m != 0) return;
  if (!recipe.dtype || !info(*recipe.dtype).is_integer) {
    fail(ErrorKind::invalid_argument, "calibration needs --sparsity, or an integer --dtype");
  }
  if (recipe.calibration->sparse_fraction != 1) {
    fail(ErrorKind::invalid_argument, "--sparse-fraction needs --sparsity");
  }
  if (recipe.calibration->tuning_epochs.value_or(0) != 0) {
    fail(ErrorKind::invalid_argument, "--tuning-epochs needs --sparsity");
  }
}

void convert(const ConvertArguments& arguments) {
  const Recipe& recipe = arguments.recipe;
  std::vector<std::filesystem::path> paths;
  SourceOptions how;
  ModelArguments named = arguments.model;
  for (const std::string& name : arguments.sources) {
    named.name = name;
    ModelFiles files = find_source(named);
    paths.push_back(std::move(files.path));
    how.adapter = std::move(files.adapter);
  }
  std::vector<std::filesystem::path> inputs = paths;
  for (const OptionalText& path : {arguments.model.tokenizer, arguments.model.config}) {
    if (path) inputs.emplace_back(*path);
  }
  if (recipe.calibration && recipe.calibration->text) inputs.push_back(*recipe.calibration->text);
  protect_sources(inputs, arguments.output);
  if (std::filesystem::path(arguments.output).extension() == ".gguf") {
    warn(
        concat(arguments.output, " will be a .tbm file, whatever its name; Lacuna writes no GGUF"));
  }
  Source source = open_shards(paths, how);
  const TextFiles text = text_files_of(source, arguments.model);
  if (recipe.calibration) {
    const LoadedModel model(std::move(source), load_options(arguments.model),
                            arguments.model.tokenizer);
    check_before_writing(model.checkpoint(), text, recipe);
    const std::optional<Scores> scores =
        write_calibrated_model(model, text, recipe, instance_options(arguments.model),
                               arguments.output, terminal_reporter());
    if (scores) report_quality(arguments, *scores);
    return;
  }
  const Checkpoint checkpoint = load_checkpoint(std::move(source), load_options(arguments.model));
  check_before_writing(checkpoint, text, recipe);
  if (recipe.sparsity.m != 0) {
    warn("pruning by magnitude badly damages a model; without --method, convert calibrates it");
  }
  ThreadPool pool(static_cast<size_t>(arguments.model.threads));
  write_model(checkpoint, text, recipe, arguments.output, pool, terminal_reporter());
}

}  // namespace lacuna
