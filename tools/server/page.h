#pragma once

#include "tools/server/http.h"

namespace lacuna {

/// Answers with a file of the chat page, if the request asks for one. They hold no secret, so they
/// are for anyone: the page has to load before it can ask for the key.
bool serve_page(Exchange& http);

}  // namespace lacuna
