// The man page and the shell's completion, made from the program's own options.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace lacuna {

struct OptionHelp {
  std::vector<std::string> names;  ///< With their dashes, the long one last. An argument has none.
  std::string value;               ///< Such as "FILE". It is empty for a switch.
  std::string help;
  std::vector<std::string> choices;
  bool is_required;
  bool operator==(const OptionHelp&) const = default;
};

struct CommandHelp {
  std::string name;  ///< It is empty for the flags of tb-run.
  std::string summary;
  std::string details;
  std::vector<OptionHelp> options;
};

/// In roff. tools/install/lacuna.1 is a copy, since a cross build cannot run the program.
std::string man_page(std::span<const CommandHelp> commands);

/// What may stand in the place of the last word of `typed`. They follow the program's name.
std::vector<std::string> completions(std::span<const CommandHelp> commands,
                                     std::span<const std::string> typed);

}  // namespace lacuna
