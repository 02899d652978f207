// From the command line's words to the engine's own options, for the commands that look inside it.
#pragma once

#include "engine/schedule/instance.h"
#include "formats/base/paths.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"
#include "tools/hub/repacked.h"

namespace lacuna {

inline LoadOptions load_options(const ModelArguments& arguments) {
  return {.config = to_optional_path(arguments.config), .warn = warn};
}

inline InstanceOptions instance_options(const ModelArguments& arguments) {
  return {.context = static_cast<size_t>(arguments.context),
          .threads = static_cast<size_t>(arguments.threads),
          .isa = arguments.isa,
          .cache_type = arguments.cache_type,
          .decode_threads = arguments.decode_threads};
}

inline TextFiles text_files_of(const Source& source, const ModelArguments& arguments) {
  TextPlaces places =
      source.text_places(to_optional_path(arguments.tokenizer), to_optional_path(arguments.config));
  places.chat_template = find_chat_template(arguments).value_or("");
  return read_text_files(places);
}

/// To look at, or to convert. A GGUF file stays as it is.
inline Source open_files(const ModelFiles& files) {
  return open_source(files.path, {files.adapter});
}

inline Source open_to_run(const ModelFiles& files) {
  return open_source(files.path, {files.adapter, repack_once(files.path, terminal_reporter())});
}

inline LoadedModel load_to_run(const ModelArguments& arguments, Use use) {
  return {open_to_run(find_model(arguments, use)), load_options(arguments),
          to_optional_path(arguments.tokenizer)};
}

}  // namespace lacuna
