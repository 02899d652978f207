#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/text/notation.h"

namespace lacuna {

/// Where strings have no quotes: whether the text of an argument stands for another type.
using IsNonString = std::function<bool(std::string_view key, std::string_view text)>;

/// The arguments as a JSON object, if `text` is all of them. It relies on the grammar to have let
/// only well-formed text through.
std::optional<std::string> arguments_as_json(std::string_view text, const Notation& notation,
                                             const IsNonString& is_non_string);

}  // namespace lacuna
