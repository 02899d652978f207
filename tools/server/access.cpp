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
bool is_own_origin(const ServerOptions& options, const httplib::Request& request,
                   std::string_view origin) {
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) return false;
  const std::string_view host = origin.substr(origin.find("//") + 2);
  // A proxy may have changed the Host. Browsers send the other header only to https and loopback.
  if (host != request.get_header_value("Host") &&
      request.get_header_value("Sec-Fetch-Site") != "same-origin") {
    return false;
  }
  const std::string_view name = host.substr(0, host.rfind(':'));
  const bool is_on_loopback =
      options.host.starts_with("127.") || options.host == "localhost" || options.host == "::1";
  return !options.api_key.empty() || name == "localhost" || is_address(name) ||
         (!is_on_loopback && is_lan_name(name));
}

bool is_printable(const std::string& text) {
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

void check_origin(const ServerOptions& options, const httplib::Request& request,
                  httplib::Response& response) {
  if (!request.has_header("Origin")) return;
  const std::string origin = request.get_header_value("Origin");
  if (is_own_origin(options, request, origin)) return;
  const auto allowed = std::ranges::find_if(options.allowed_origins, [&](const auto& listed) {
    return listed == "*" || (is_printable(origin) && origin_of(listed) == origin_of(origin));
  });
  if (allowed == options.allowed_origins.end()) {
    throw ApiError(403, "requests from other web origins are refused; see --allow-origin");
  }
  response.set_header("Access-Control-Allow-Origin", *allowed == "*" ? "*" : origin);
  response.set_header("Vary", "Origin");
  const std::string headers = request.get_header_value("Access-Control-Request-Headers");
  if (request.method != "OPTIONS" || !is_printable(headers)) return;
  response.set_header("Access-Control-Allow-Methods", "GET, POST");
  response.set_header("Access-Control-Allow-Headers", headers);
}

void check_key(const ServerOptions& options, const httplib::Request& request,
               httplib::Response& response) {
  if (options.api_key.empty()) return;
  const std::string authorization = request.get_header_value("Authorization");
  std::string_view key = authorization;
  const std::string scheme = lower_case(take_until(key, ' '));
  if (scheme == "bearer" && is_secret(trimmed(key), options.api_key)) return;
  response.set_header("WWW-Authenticate", "Bearer");
  throw ApiError(401, "the API key is missing or wrong", "", "invalid_api_key");
}

}  // namespace lacuna
