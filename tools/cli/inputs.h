// From the command line's words to models and texts.
#pragma once

#include <filesystem>

#include "tools/cli/commands.h"

namespace lacuna {

/// A path; for a hub name, its downloaded folder.
std::filesystem::path find_source(const std::string& name);
/// A path; for a hub name, its int8 conversion, which is made once.
std::filesystem::path find_model(const ModelArguments& arguments);

Model open_model(const ModelArguments& arguments);
/// They point into `arguments`.
SessionOptions session_options(const ModelArguments& arguments);

/// With its line ends as they are.
std::string read_exact_text(const TextArguments& arguments);

}  // namespace lacuna
