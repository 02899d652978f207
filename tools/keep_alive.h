#pragma once

#include <chrono>
#include <optional>

#include "formats/base/json_field.h"

namespace lacuna {

/// As Go writes a duration, such as 5m or 1h30m. Nothing for any other text.
std::optional<std::chrono::duration<double>> parse_duration(std::string_view text);

/// Ollama's field: such a text, or a number of seconds. A negative one is for ever.
std::optional<std::chrono::duration<double>> read_keep_alive(const JsonField& field);

}  // namespace lacuna
