#pragma once

#include <httplib.h>

namespace lacuna {

/// Answers with a file of the chat page, if the request asks for one. They hold no secret, so they
/// are for anyone: the page has to load before it can ask for the key.
bool serve_page(const httplib::Request& request, httplib::Response& response);

}  // namespace lacuna
