#pragma once

#include <functional>
#include <optional>
#include <string>

namespace lacuna {

/// Gives the user's next line, an empty one after Ctrl-C, and nothing at the end of the input.
using LineReader = std::function<std::optional<std::string>(const char* prompt)>;

/// With editing and history on a terminal, if the `line_editing` feature is on.
LineReader make_line_reader();

}  // namespace lacuna
