#include "tools/convert/convert.h"

#include "formats/error.h"
#include "tools/cli/inputs.h"
#include "tools/convert/calibration/calibrate.h"
#include "tools/terminal/terminal.h"

namespace lacuna {

void convert(const ConvertArguments& arguments) {
  const Recipe& recipe = arguments.recipe;
  std::vector<std::filesystem::path> paths;
  for (const std::string& source : arguments.sources) paths.push_back(find_source(source));
  protect_sources(paths, arguments.output);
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
