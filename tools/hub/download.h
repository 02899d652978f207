#pragma once

#include <filesystem>
#include <string>

namespace lacuna {

struct Download {
  std::string url;
  std::filesystem::path target;
  std::string token = {};  ///< Sent to the first host only, never after a redirect.
};

/// Fetches a file through `target`.part, which a later call continues. Returns the HTTP status if
/// the server refuses for good (4xx), else 200. Throws when it cannot be reached, or keeps failing.
long download(const Download& request);

}  // namespace lacuna
