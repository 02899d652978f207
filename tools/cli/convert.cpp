#include "tools/cli/convert.h"

#include <cmath>

#include "engine/compress/compress.h"
#include "engine/load/repairs.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/paths.h"
#include "formats/base/text_file.h"
#include "formats/tbm/blob_header.h"
#include "formats/weights/encoding.h"
#include "tools/cli/engine_options.h"
#include "tools/cli/forecast.h"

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

void tell_of_widening(const Checkpoint& checkpoint, const Recipe& recipe) {
  const auto is_too_new = [&](const ModelTensor& tensor) {
    const Encoding stored = tensor.tensor.encoding;
    return info(stored.dtype).is_integer && lowest_version(stored) > recipe.format_version;
  };
  if (recipe.dtype || recipe.size || std::ranges::none_of(checkpoint.tensors, is_too_new)) return;
  note(concat("Format version ", recipe.format_version,
              " lacks this model's types, so they become fp32; --dtype names a smaller one"));
}

void check_before_writing(const Checkpoint& checkpoint, const TextFiles& text,
                          const Recipe& recipe) {
  if (recipe.format_version == 1) write_version_1_config(checkpoint.spec);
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
  tell_of_widening(checkpoint, recipe);
}

void report_quality(const ConvertArguments& arguments, const Scores& scores) {
  // About where a model's answers go visibly wrong. Plain int4 is near 0.2 on a small one.
  constexpr double kBadDivergence = 0.35;
  const Recipe& recipe = arguments.recipe;
  note(concat(arguments.output, ": ",
              megabytes_text(std::filesystem::file_size(to_path(arguments.output))), "; on ",
              scores.tokens, " held-back tokens, KL divergence ", fixed(scores.mean_kl, 4),
              " from the source and top-1 agreement ", fixed(100 * scores.top1_agreement, 1), '%'));
  if (scores.mean_kl < kBadDivergence) return;
  const bool has_given_text = recipe.calibration.text.has_value();
  warn(concat("the model is badly hurt; ", has_given_text ? "try without --calibration, or " : "",
              recipe.sparsity.m != 0 ? "prune less of it with --sparse-fraction, or not at all"
              : recipe.size          ? "give it a larger --size"
                                     : "use a wider --dtype"));
}

}  // namespace

uint64_t parse_size(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1},    {"b", 1},    {"k", 1e3},   {"kb", 1e3},     {"m", 1e6},      {"mb", 1e6},
      {"g", 1e9}, {"gb", 1e9}, {"tb", 1e12}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}};
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const double number = number_of(digits).value_or(0);
  const std::string unit = lower_case(trimmed(text.substr(digits.size())));
  for (const auto& [name, bytes] : kUnits) {
    if (unit == name && number * bytes >= 1 && number * bytes < 1e15) {
      return static_cast<uint64_t>(std::llround(number * bytes));
    }
  }
  fail(ErrorKind::invalid_argument, "expected a size such as 930MB or 1.5GB, found ", quote(text));
}

void check_recipe(const Recipe& recipe) {
  const auto refuse_if = [](bool is_wrong, const char* message) {
    if (is_wrong) fail(ErrorKind::invalid_argument, message);
  };
  for (const std::optional<Dtype> dtype : {recipe.dtype, recipe.head_dtype}) {
    if (!dtype || !info(*dtype).is_integer) continue;
    if (const int needed = lowest_version({*dtype, Layout::tiled});
        needed > recipe.format_version) {
      fail(ErrorKind::invalid_argument, "format version ", recipe.format_version, " has no ",
           info(*dtype).name, "; use version ", needed, ", or another type");
    }
  }
  refuse_if(recipe.size && recipe.dtype, "--size chooses the types, so leave out --dtype");
  refuse_if(recipe.size && recipe.format_version == 1,
            "format version 1 has no integer types, which --size needs");
  if (recipe.method == Method::magnitude) return;
  const CalibrationOptions& options = recipe.calibration;
  const bool is_tuned = options.tuning_epochs.value_or(0) != 0;
  refuse_if(is_tuned && recipe.method == Method::quick,
            "--tuning-epochs needs --method calibrated");
  if (recipe.sparsity.m != 0) return;
  refuse_if(!recipe.size && !(recipe.dtype && info(*recipe.dtype).is_integer),
            "this method needs --sparsity, --size, or an integer --dtype");
  refuse_if(options.sparse_fraction != 1, "--sparse-fraction needs --sparsity");
  refuse_if(is_tuned, "--tuning-epochs needs --sparsity");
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
    if (path) inputs.push_back(to_path(*path));
  }
  if (recipe.calibration.text) inputs.push_back(*recipe.calibration.text);
  const std::filesystem::path output = to_path(arguments.output);
  protect_sources(inputs, output, arguments.is_forced);
  if (!arguments.is_forced && !arguments.is_dry_run)
    protect_other_file(output, kBlobMagic, ".tbm file");
  if (output.extension() == ".gguf") {
    warn(
        concat(arguments.output, " will be a .tbm file, whatever its name; Lacuna writes no GGUF"));
  }
  Source source = open_shards(paths, how);
  const TextFiles text = text_files_of(source, named);
  if (recipe.sparsity.m != 0 && recipe.method == Method::magnitude) {
    warn("pruning by magnitude badly damages a model; without --method, convert calibrates it");
  }
  Checkpoint checkpoint = load_checkpoint(std::move(source), load_options(arguments.model));
  check_before_writing(checkpoint, text, recipe);
  const InstanceOptions machine = instance_options(arguments.model);
  if (arguments.is_dry_run) {
    const ModelSpec spec = checkpoint.spec;
    return print(describe_forecast(
        forecast(std::move(checkpoint), text, recipe, machine, terminal_reporter()), spec,
        machine));
  }
  const std::optional<Scores> scores =
      compress(std::move(checkpoint), text, recipe, machine, output, terminal_reporter());
  if (scores) report_quality(arguments, *scores);
}

}  // namespace lacuna
