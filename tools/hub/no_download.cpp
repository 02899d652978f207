// In place of download.cpp and hash.cpp where the `hub` feature is off.
#include "formats/base/error.h"
#include "formats/tbm/checksums.h"
#include "tools/hub/download.h"
#include "tools/hub/hash.h"

namespace lacuna {

long ask_once(const HubRequest& /*request*/) { return 0; }

std::string ask_for_text(const HubRequest& /*request*/) { return ""; }

HubReply ask_about(const HubRequest& request) {
  fail(ErrorKind::unsupported, "this lacuna was built without the hub, and cannot download ",
       request.url, "; copy a .tbm file here instead");
}

HubReply download(const HubRequest& request, const std::filesystem::path& /*target*/) {
  return ask_about(request);
}

/// Without libcrypto, Hugging Face's own cache is taken on trust.
bool differs_from_hash(const std::filesystem::path& /*file*/, std::string_view /*hash*/) {
  return false;
}

std::string content_id(std::string_view text) {
  std::string id = checksum_text(as_bytes(text));
  id.resize(64, '0');
  return id;
}

}  // namespace lacuna
