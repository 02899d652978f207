#pragma once

#include <optional>
#include <string>

#include "engine/grammar/schema.h"

namespace lacuna {

/// The pattern for a schema's `format`; none if Lacuna does not know it. Each takes only texts
/// that both the format's standard and pydantic accept.
std::optional<std::string> pattern_of_format(const Schema& schema);

}  // namespace lacuna
