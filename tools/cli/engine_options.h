// From the command line's words to the engine's own options, for the commands that look inside it.
#pragma once

#include "engine/generate/instance.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"

namespace lacuna {

inline LoadOptions load_options(const ModelArguments& arguments) {
  return {.config = arguments.config, .warn = warn};
}

inline InstanceOptions instance_options(const ModelArguments& arguments) {
  return {.context = static_cast<size_t>(arguments.context),
          .threads = static_cast<size_t>(arguments.threads),
          .isa = arguments.isa,
          .cache_type = arguments.cache_type == "int8" ? CacheType::int8 : CacheType::fp16};
}

inline TextFiles text_files_of(const Source& source, const ModelArguments& arguments) {
  return read_text_files({.archive = &source.archive,
                          .folder = source.folder,
                          .tokenizer = arguments.tokenizer,
                          .config = arguments.config});
}

}  // namespace lacuna
