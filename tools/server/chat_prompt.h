#pragma once

#include "tools/server/request.h"

namespace lacuna {

/// Gives a request its prompt and its form, with the defaults of the Modelfile and of the server,
/// which it adds to `body`. Throws ApiError.
void read_chat_prompt(Json& body, const ServedModel& served, Overflow overflow,
                      CompletionRequest& request);

}  // namespace lacuna
