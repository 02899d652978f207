#pragma once

#include "tools/server/http.h"
#include "tools/server/server.h"

namespace lacuna {

/// Throws ApiError for a foreign origin. Adds the CORS headers of an allowed one.
void check_origin(const ServerOptions& options, Exchange& http);

/// Throws ApiError if the server has a key, and the request lacks it.
void check_key(const ServerOptions& options, Exchange& http);

/// Throws ApiError unless the client may change what is on the server's disk.
void check_ownership(const ServerOptions& options, const Exchange& http);

}  // namespace lacuna
