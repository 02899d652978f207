#include "engine/compress/convert.h"

#include "engine/compress/calibration/calibrate.h"
#include "formats/base/error.h"
#include "formats/weights/encoding.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"

namespace lacuna {
namespace {

void warn_of_stored_zeros(const ModelConfig& config, const Recipe& recipe) {
  const Pattern pattern = recipe.sparsity;
  if (pattern.m == 0) return;
  for (const size_t width : {config.hidden_size, config.query_size(), config.feed_forward_size}) {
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

}  // namespace

void convert(const ConvertArguments& arguments) {
  const Recipe& recipe = arguments.recipe;
  std::vector<std::filesystem::path> paths;
  for (const std::string& source : arguments.sources) paths.push_back(find_source(source));
  std::vector<std::filesystem::path> inputs = paths;
  for (const OptionalText& path : {arguments.model.tokenizer, arguments.model.config}) {
    if (path) inputs.emplace_back(*path);
  }
  if (recipe.calibration && recipe.calibration->text) inputs.push_back(*recipe.calibration->text);
  protect_sources(inputs, arguments.output);
  const LoadedModel model(open_shards(paths), load_options(arguments.model),
                          arguments.model.tokenizer);
  const TextFiles text = text_files_of(model.checkpoint().source, arguments.model);
  try {
    if (recipe.format_version > 1) std::ignore = model.language();
  } catch (const Error& error) {
    // Logits need no tokenizer, and a later Lacuna may have a step that this one lacks.
    if (!text.tokenizer.empty() && error.kind() != ErrorKind::unsupported) throw;
    warn(concat("the result will not run on text: ", error.what()));
  }
  warn_of_stored_zeros(model.config(), recipe);
  if (recipe.calibration) {
    return write_calibrated_model(model, text, recipe, sequence_options(arguments.model),
                                  arguments.output);
  }
  if (recipe.sparsity.m != 0) {
    warn("pruning by magnitude badly damages a model; without --method, convert calibrates it");
  }
  ThreadPool pool(static_cast<size_t>(arguments.model.threads));
  write_model(model.checkpoint(), text, recipe, arguments.output, pool);
}

}  // namespace lacuna
