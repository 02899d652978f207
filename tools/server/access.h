#pragma once

#include <httplib.h>

#include "tools/server/server.h"

namespace lacuna {

/// Throws ApiError for a foreign origin or a wrong key. Adds the CORS headers of an allowed origin.
void check_access(const ServerOptions& options, const httplib::Request& request,
                  httplib::Response& response);

}  // namespace lacuna
