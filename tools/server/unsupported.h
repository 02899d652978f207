#pragma once

#include "formats/base/json_field.h"

namespace lacuna {

/// Throws ApiError for a field of OpenAI's, llama.cpp's or vLLM's API that asks for what this
/// server cannot do. To ignore it would give another answer than the client counts on.
void refuse_unsupported_fields(const JsonField& request);

}  // namespace lacuna
