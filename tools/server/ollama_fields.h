// What the routes of Ollama's API share.
#pragma once

#include <chrono>

#include "formats/base/json_field.h"

namespace lacuna::ollama {

constexpr const char* kLinesType = "application/x-ndjson";

/// RFC 3339, in UTC.
std::string time_text(std::chrono::system_clock::time_point time);

/// Its `model`, or else its `name`, which is the older key. Throws ApiError if both are empty.
std::string read_model_name(const JsonField& json);

}  // namespace lacuna::ollama
