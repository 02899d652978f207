// What the routes of Ollama's API share.
#pragma once

#include "tools/server/call.h"

namespace lacuna::ollama {

constexpr const char* kLinesType = "application/x-ndjson";

/// Its `model`, which may be empty only on a server of one. Ollama's routes differ in the status
/// that they give otherwise.
std::string read_model_name(const Call& call, const JsonField& json, int status_if_missing = 400);

/// For the routes that still take the older key, `name`. It is never empty.
std::string read_either_name(const Call& call, const JsonField& json);

}  // namespace lacuna::ollama
