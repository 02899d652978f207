#include "tools/server/access.h"

#include <algorithm>

#include "formats/base/ascii.h"
#include "tools/server/api_error.h"

namespace lacuna {
namespace {

bool is_address(std::string_view name) {
  return name.starts_with('[') || name.find_first_not_of("0123456789.") == std::string_view::npos;
}

/// Nobody on the internet can own it.
bool is_lan_name(std::string_view name) {
  constexpr std::string_view kEndings[] = {".local",     ".lan",      ".home",
                                           ".home.arpa", ".internal", ".localdomain"};
  return name.find('.') == std::string_view::npos ||
         std::ranges::any_of(kEndings, [&](auto ending) { return name.ends_with(ending); });
}

/// To a browser, an attacker's page has the same origin too, once its name is made to resolve to
/// this machine. So a name counts only if its owner would gain nothing: a key stops anyone, and a
/// neighbour can reach a server on the LAN anyway.
bool is_own_origin(const ServerOptions& options, const Exchange& http, std::string_view origin) {
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) return false;
  const std::string_view host = origin.substr(origin.find("//") + 2);
  // A proxy may have changed the Host. Browsers send the other header only to https and loopback.
  if (host != http.header("Host") && http.header("Sec-Fetch-Site") != "same-origin") {
    return false;
  }
  const std::string_view name = host.substr(0, host.rfind(':'));
  return !options.api_key.empty() || name == "localhost" || is_address(name) ||
         (!options.is_on_loopback() && is_lan_name(name));
}

bool is_printable(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

/// Its time does not tell how much was right.
bool is_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i) {
    difference |= static_cast<uint8_t>(given[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

/// As a browser sends it: in lower case, with no path and no default port.
std::string origin_of(std::string_view address) {
  std::string origin = lower_case(trimmed(address));
  const size_t host = origin.find("://");
  if (host == std::string::npos) return origin;
  origin = origin.substr(0, origin.find_first_of("/?#", host + 3));
  const std::string_view usual_port = origin.starts_with("https:") ? ":443" : ":80";
  if (origin.ends_with(usual_port)) origin.resize(origin.size() - usual_port.size());
  return origin;
}

}  // namespace

void check_origin(const ServerOptions& options, Exchange& http) {
  const std::string_view origin = http.header("Origin");
  if (origin.empty()) return;
  if (is_own_origin(options, http, origin)) return;
  const auto allowed = std::ranges::find_if(options.allowed_origins, [&](const auto& listed) {
    return listed == "*" || (is_printable(origin) && origin_of(listed) == origin_of(origin));
  });
  if (allowed == options.allowed_origins.end()) {
    throw ApiError(403, "requests from other web origins are refused; see --allow-origin");
  }
  http.set_header("Access-Control-Allow-Origin", *allowed == "*" ? "*" : origin);
  http.set_header("Vary", "Origin");
  const std::string_view headers = http.header("Access-Control-Request-Headers");
  if (http.method() != "OPTIONS" || !is_printable(headers)) return;
  http.set_header("Access-Control-Allow-Methods", "GET, POST, DELETE");
  http.set_header("Access-Control-Allow-Headers", headers);
}

void check_key(const ServerOptions& options, Exchange& http) {
  if (options.api_key.empty()) return;
  if (is_secret(http.header("X-Api-Key"), options.api_key)) return;  // Anthropic's
  std::string_view key = http.header("Authorization");
  const std::string scheme = lower_case(take_until(key, ' '));
  if (scheme == "bearer" && is_secret(trimmed(key), options.api_key)) return;
  http.set_header("WWW-Authenticate", "Bearer");
  throw ApiError(401, "the API key is missing or wrong", "", "invalid_api_key");
}

void check_ownership(const ServerOptions& options, const Exchange& http) {
  if (!options.api_key.empty()) return;
  // A proxy opens a server on loopback to the network too.
  const auto has = [&http](const char* header) { return !http.header(header).empty(); };
  if (options.is_on_loopback() && !has("X-Forwarded-For") && !has("X-Real-IP") &&
      !has("Forwarded")) {
    return;
  }
  throw ApiError(403,
                 "a server that is open to the network without a key neither pulls nor deletes; "
                 "see --api-key, or use `lacuna pull` and `lacuna rm` on its machine");
}

}  // namespace lacuna
