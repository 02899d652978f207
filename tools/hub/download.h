// The hub's `resolve` route.
#pragma once

#include <filesystem>
#include <string>

#include "formats/base/reporter.h"

namespace lacuna {

struct HubRequest {
  std::string url;
  /// Sent to the first host only, never after a redirect. It may have expired, so after a 401 the
  /// request is tried once without it.
  std::string token;
  const Reporter& reporter;
};

/// A text is empty if the hub did not say.
struct HubReply {
  long status = 0;
  std::string commit = {};
  std::string hash = {};
  std::string complaint = {};
};

/// The status of one brief try at the headers, or 0 if the server is absent, busy or failing.
long ask_once(const HubRequest& request);

/// The body of one try, if that succeeds. Else it is empty.
std::string ask_for_text(const HubRequest& request);

/// The headers alone. Throws when the server cannot be reached, or keeps failing.
HubReply ask_about(const HubRequest& request);

/// Fetches a file into partial_file(`target`), which a later call continues. The status is 200, or
/// that of a refusal for good. Throws like `ask_about`.
HubReply download(const HubRequest& request, const std::filesystem::path& target);

inline std::filesystem::path partial_file(std::filesystem::path target) {
  return target += ".part";
}

/// It holds the version of which the partial file is a part.
inline std::filesystem::path version_file(std::filesystem::path target) {
  return target += ".etag";
}

}  // namespace lacuna
