#include "tools/server/access.h"

#include <algorithm>

#include "formats/base/ascii.h"
#include "tools/server/api_error.h"

namespace lacuna {
namespace {

/// Only for loopback names, since an attacker's name can be made to resolve to this machine.
bool is_own_origin(const std::string& origin, const std::string& host) {
  const std::string name = host.substr(0, host.rfind(':'));
  return origin == "http://" + host &&
         (name == "127.0.0.1" || name == "localhost" || name == "[::1]");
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
  if (is_own_origin(origin, request.get_header_value("Host"))) return;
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
  throw ApiError(401, "the API key is missing or wrong", nullptr, "invalid_api_key");
}

}  // namespace lacuna
