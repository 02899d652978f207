// The hub's `resolve` route, and the hashes that it states.
#pragma once

#include <filesystem>
#include <string>

namespace lacuna {

struct HubRequest {
  std::string url;
  std::string token;  ///< Sent to the first host only, never after a redirect.
};

/// A text is empty if the hub did not say.
struct HubReply {
  long status = 0;
  std::string commit = {};
  std::string hash = {};
  std::string complaint = {};
};

/// Whether the server answers at all, at the first try.
bool is_reachable(const HubRequest& request);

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

/// Large files have their SHA-256, and small ones the SHA-1 of their git blob.
inline bool is_hub_hash(std::string_view text) {
  return (text.size() == 64 || text.size() == 40) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Reads the whole file.
bool differs_from_hash(const std::filesystem::path& file, std::string_view hash);

}  // namespace lacuna
