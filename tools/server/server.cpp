#include "tools/server/server.h"

#include <charconv>

#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "tools/server/access.h"
#include "tools/server/page.h"
#include "tools/server/routes.h"

namespace lacuna {
namespace {

void show_health(Call& call) { call.send(Json::Object{{"status", "ok"}}); }

void show_metrics(Call& call) {
  const Services& services = call.services();
  call.http().send(200, "text/plain; version=0.0.4; charset=utf-8",
                   services.metrics.text(services.registry, services.admitted));
}

struct Route {
  std::string_view method;
  std::string_view path;  ///< A last * stands for any text.
  void (*handle)(Call& call);
};

constexpr Route kRoutes[] = {{"GET", "/health", show_health},
                             {"GET", "/metrics", show_metrics},
                             {"POST", "/v1/chat/completions", openai::chat},
                             {"POST", "/v1/completions", openai::complete},
                             {"POST", "/v1/embeddings", openai::embed},
                             {"GET", "/v1/models", openai::list_models},
                             {"GET", "/v1/models/*", openai::show_model},
                             {"POST", "/v1/responses", responses::create},
                             {"POST", "/v1/messages", anthropic::create_message},
                             {"POST", "/v1/messages/count_tokens", anthropic::count_tokens},
                             {"POST", "/infill", llama_cpp::infill},
                             {"POST", "/api/chat", ollama::chat},
                             {"POST", "/api/generate", ollama::generate},
                             {"POST", "/api/embed", ollama::embed},
                             {"POST", "/api/embeddings", ollama::embed_one},
                             {"GET", "/api/tags", ollama::list_models},
                             {"GET", "/api/ps", ollama::list_loaded},
                             {"POST", "/api/show", ollama::show_model},
                             {"GET", "/api/version", ollama::show_version},
                             {"POST", "/api/pull", ollama::pull},
                             {"DELETE", "/api/delete", ollama::delete_model}};

/// Those of other servers, by how they start, and why this one lacks them.
constexpr std::pair<std::string_view, const char*> kAbsentRoutes[] = {
    {"/api/create", "Lacuna never writes to Ollama's store; let Ollama create the model"},
    {"/api/copy", "Lacuna never writes to Ollama's store; let Ollama copy the model"},
    {"/api/blobs", "Lacuna never writes to Ollama's store; let Ollama create the model"},
    {"/api/push", "Lacuna uploads nothing"},
    {"/api/me", "Lacuna has no accounts, and uploads nothing"},
    {"/responses/", "Lacuna stores no responses"}};

/// Clients differ in whether their base URL has the /v1, and some end a path with a slash.
std::string_view plain_path(std::string_view path) {
  if (path.starts_with("/v1/")) path.remove_prefix(3);
  if (path.ends_with('/')) path.remove_suffix(1);
  return path;
}

const Route* find_route(std::string_view path) {
  for (const Route& route : kRoutes) {
    const std::string_view own = plain_path(route.path);
    if (own.ends_with('*') ? path.starts_with(own.substr(0, own.size() - 1)) : path == own) {
      return &route;
    }
  }
  return nullptr;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    const bool is_escape = text[at] == '%' && at + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[at];
    if (is_escape) at += 2;
  }
  return decoded;
}

ApiError no_such_route(const Exchange& http) {
  const std::string route = quote(concat(http.method(), ' ', http.path()));
  for (const auto& [start, reason] : kAbsentRoutes) {
    if (!plain_path(http.path()).starts_with(start)) continue;
    return {404, concat("this server does not support ", route, ": ", reason)};
  }
  return {404, "no such route: " + route};
}

std::string error_text(std::string_view path, const ApiError& error) {
  if (path.starts_with("/api/")) return ollama::describe_error(error);
  if (path.starts_with("/messages")) return anthropic::describe_error(error);
  return openai::describe_error(error);
}

/// It has no word of the request but its method and its path, without the query.
std::string log_line(const Exchange& http, const CallRecord& record) {
  const auto milliseconds = [](double seconds) { return static_cast<int64_t>(1000 * seconds); };
  std::string line =
      concat(http.peer_address(), ' ', quote(concat(http.method(), ' ', http.path()), 80), ' ',
             record.status, ' ', milliseconds(record.seconds), " ms");
  if (!record.model.empty()) line += concat(' ', quote(record.model));
  if (record.load_seconds != 0) line += concat(" load_ms=", milliseconds(record.load_seconds));
  if (const lacuna_result& usage = record.usage; usage.prompt_tokens != 0) {
    line += concat(" prompt=", usage.prompt_tokens, " cached=", usage.cached_tokens,
                   " generated=", usage.generated_tokens);
  }
  if (record.dropped_messages != 0) line += concat(" dropped_messages=", record.dropped_messages);
  return record.fault.empty() ? line : concat(line, ": ", record.fault);
}

}  // namespace

class Server::Router {
 public:
  Router(Catalog& catalog, Registry& registry, const ServerOptions& options)
      : services_{catalog, registry, options},
        // Some more than the requests, to answer /health or to say that the queue is full.
        http_(options.host, options.port, std::max<size_t>(services_.max_admitted() + 16, 128),
              [this](Exchange& http) { handle(http); }) {}

  [[nodiscard]] int port() const { return http_.port(); }

 private:
  void handle(Exchange& http) {
    Stopwatch watch;
    CallRecord record;
    try {
      route(http, record);
    } catch (const std::exception&) {
      const ApiError error = current_api_error();
      record.note(error);
      report(http, record, watch);
      if (http.has_responded() || error.status() == kClientLeft) throw;
      return http.send(error.status(), kJsonType, error_text(plain_path(http.path()), error));
    }
    report(http, record, watch);
  }

  void report(const Exchange& http, CallRecord& record, Stopwatch& watch) {
    record.seconds = watch.lap();
    services_.metrics.count(record);
    services_.options.log(log_line(http, record));
  }

  /// All is decided before a body is read.
  void route(Exchange& http, CallRecord& record) {
    const std::string_view path = plain_path(http.path());
    const Route* route = find_route(path);
    if (route != nullptr) record.route = route->path;
    http.expect_well_formed();
    if (serve_page(http)) return;
    check_origin(services_.options, http);
    if (http.method() == "OPTIONS") return http.send(record.status = 204, nullptr, "");
    if (path != "/health") check_key(services_.options, http);
    if (route == nullptr) throw no_such_route(http);
    if (route->method != (http.method() == "HEAD" ? "GET" : http.method())) {
      http.set_header("Allow", route->method);
      throw ApiError(405, concat("this route takes ", route->method));
    }
    Call call(services_, http, record,
              percent_decoded(path.substr(plain_path(route->path).size() - 1)));
    route->handle(call);
  }

  Services services_;
  HttpServer http_;  ///< Last, so that its threads end before what they use.
};

Server::Server(Catalog& catalog, Registry& registry, const ServerOptions& options)
    : router_(std::make_unique<Router>(catalog, registry, options)) {}

Server::~Server() = default;

int Server::port() const { return router_->port(); }

}  // namespace lacuna
