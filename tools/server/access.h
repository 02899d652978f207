#pragma once

#include <httplib.h>

#include "tools/server/server.h"

namespace lacuna {

/// Throws ApiError for a foreign origin. Adds the CORS headers of an allowed one.
void check_origin(const ServerOptions& options, const httplib::Request& request,
                  httplib::Response& response);

/// Throws ApiError if the server has a key, and the request lacks it.
void check_key(const ServerOptions& options, const httplib::Request& request,
               httplib::Response& response);

}  // namespace lacuna
