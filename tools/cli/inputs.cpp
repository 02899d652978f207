#include "tools/cli/inputs.h"

#include <unistd.h>

#include "engine/compress/convert.h"
#include "formats/base/error.h"
#include "formats/base/text_file.h"
#include "tools/cli/engine_options.h"
#include "tools/hub/hub.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

/// A mistyped path must not become a download.
bool means_hub(const std::string& name) {
  const fs::path path = name;
  return is_hub_name(name) && !is_folder(path.parent_path()) && path.extension() != ".tbm" &&
         path.extension() != ".tb" && path.extension() != ".safetensors";
}

const char* or_null(const OptionalText& text) { return text ? text->c_str() : nullptr; }

}  // namespace

fs::path find_source(const std::string& name) {
  return means_hub(name) ? pull(name, HubSettings::from_environment()) : fs::path(name);
}

fs::path find_model(const ModelArguments& arguments) {
  const std::string& name = arguments.name;
  if (!means_hub(name)) return name;
  fs::path path = HubSettings::from_environment().cache / "models" / name / "int8.tbm";
  if (is_file(path)) return path;
  note(concat("Fetching ", name, " and converting it to int8, once"));
  const Checkpoint checkpoint = load_checkpoint(open_source(find_source(name)), {.warn = warn});
  fs::create_directories(path.parent_path());
  ThreadPool pool(static_cast<size_t>(arguments.threads));
  write_model(checkpoint, text_files_of(checkpoint.source, {}), {.dtype = Dtype::int8}, path, pool,
              terminal_reporter());
  return path;
}

Model open_model(const ModelArguments& arguments) {
  ModelOptions options;
  options.tokenizer_path = or_null(arguments.tokenizer);
  options.config_path = or_null(arguments.config);
  options.log = [](void* /*data*/, const char* message) { warn(message); };
  return Model(find_model(arguments).string(), options);
}

SessionOptions session_options(const ModelArguments& arguments) {
  SessionOptions options;
  options.context = arguments.context;
  options.threads = arguments.threads;
  options.isa = arguments.isa.c_str();
  options.cache_type = arguments.cache_type == "int8" ? LACUNA_CACHE_INT8 : LACUNA_CACHE_FP16;
  return options;
}

std::string read_exact_text(const TextArguments& arguments) {
  if (arguments.prompt) return *arguments.prompt;
  if (arguments.file && *arguments.file != "-") return read_text_file(*arguments.file);
  if (::isatty(STDIN_FILENO) == 1) note("Type the text, and end it with Ctrl-D on a new line.");
  return about("standard input", [] { return read_text(STDIN_FILENO); });
}

}  // namespace lacuna
