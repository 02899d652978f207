#pragma once

#include <optional>

#include "engine/chat/jinja/value.h"

namespace lacuna::jinja {

/// Python's `str`.
MarkedText to_text(const Value& value);

/// Python's `json.dumps`, without escapes for non-ASCII characters.
MarkedText to_json(const Value& value, std::optional<size_t> indent);

}  // namespace lacuna::jinja
