#pragma once

#include <optional>

#include "engine/chat/notation.h"
#include "formats/base/json.h"

namespace lacuna {

/// The arguments as a JSON object, if `text` is all of them. Where strings have no quotes, every
/// argument becomes a string, since only the tool's schema can tell its type.
std::optional<Json> read_call_arguments(std::string_view text, const Notation& notation);

/// The value that all of `text` spells, in JSON or as Python writes it.
std::optional<Json> read_literal(std::string_view text);

}  // namespace lacuna
