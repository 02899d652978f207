#include "tools/server/server.h"

#include <ctime>

#include "formats/base/error.h"
#include "tools/flag_names.h"
#include "tools/server/access.h"
#include "tools/server/api_error.h"
#include "tools/server/dispatcher.h"
#include "tools/server/listener.h"

namespace lacuna {
namespace {

using httplib::Request;
using httplib::Response;
using Handled = httplib::Server::HandlerResponse;

constexpr const char* kJsonType = "application/json";

ApiError as_api_error(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const ApiError& error) {
    return error;
  } catch (const Exception& error) {
    return {error.status() == LACUNA_INVALID_ARGUMENT ? 400 : 500, with_flag_names(error.what())};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

void send_error(Response& response, const ApiError& error) {
  response.status = error.status();
  response.set_content(error.body(), kJsonType);
}

std::string read_body(const Request& request, const httplib::ContentReader& reader) {
  const ApiError too_large(413, concat("the body is over the limit of ", kMaxBodyBytes, " bytes"));
  const std::string length = request.get_header_value("Content-Length");
  if (std::strtoull(length.c_str(), nullptr, 10) > kMaxBodyBytes) throw ApiError(too_large);
  if (length.empty() && !request.has_header("Transfer-Encoding")) return {};
  std::string body;
  const bool is_whole = reader([&body](const char* data, size_t size) {
    return body.append(data, size).size() <= kMaxBodyBytes;
  });
  if (body.size() > kMaxBodyBytes) throw ApiError(too_large);
  if (!is_whole) throw ApiError(400, "the body is incomplete");
  return body;
}

}  // namespace

class Server::Routes {
 public:
  Routes(const Model& model, Batcher& batcher, const ServerOptions& options)
      : model_(model),
        options_(options),
        context_(batcher.info().context),
        dispatcher_(model, batcher, options.max_queue),
        listener_(dispatcher_.max_tickets()) {
    add_routes();
    add_error_handling();
    port_ = listener_.start(options.host, options.port);
  }

  [[nodiscard]] int port() const { return port_; }

 private:
  void add_routes() {
    const Json model = Json::Object{{"id", options_.model_name},
                                    {"object", "model"},
                                    {"created", std::time(nullptr)},
                                    {"owned_by", "lacuna"}};
    const auto get = [this](const char* pattern, const Json& json) {
      listener_.Get(pattern, [body = json.dump()](const Request&, Response& response) {
        response.set_content(body, kJsonType);
      });
    };
    get("/health", Json::Object{{"status", "ok"}});
    get("/v1/models", Json::Object{{"object", "list"}, {"data", Json::Array{model}}});
    get("/v1/models/.{1,256}", model);
    const auto post = [this](const char* pattern, Endpoint endpoint) {
      listener_.Post(pattern, [this, endpoint](const Request& request, Response& response,
                                               const httplib::ContentReader& reader) {
        complete(read_request(endpoint, read_body(request, reader), model_, context_), response);
      });
    };
    post("/v1/chat/completions", Endpoint::chat);
    post("/v1/completions", Endpoint::completions);
  }

  void add_error_handling() {
    listener_.set_pre_routing_handler([this](const Request& request, Response& response) {
      check_access(options_, request, response);
      if (request.method == "OPTIONS") {
        response.status = 204;
        return Handled::Handled;
      }
      // Decided here, so that no body is read for a route that does not exist.
      const bool takes_post =
          request.path == "/v1/chat/completions" || request.path == "/v1/completions";
      if (takes_post ? request.method == "POST"
                     : request.method == "GET" || request.method == "HEAD") {
        return Handled::Unhandled;
      }
      throw takes_post ? ApiError(405, "this route takes POST") : no_such_route(request);
    });
    listener_.set_exception_handler(
        [](const Request&, Response& response, const std::exception_ptr& failure) {
          send_error(response, as_api_error(failure));
        });
    listener_.set_error_handler([](const Request& request, Response& response) {
      if (!response.body.empty()) return;
      send_error(response, response.status == 404 ? no_such_route(request)
                                                  : ApiError(response.status, "malformed request"));
    });
  }

  static ApiError no_such_route(const Request& request) {
    return {404, concat("no such route: ", quote(request.method + ' ' + request.path))};
  }

  void complete(CompletionRequest request, Response& response) {
    const auto ticket = std::make_shared<Dispatcher::Ticket>(dispatcher_, std::move(request));
    if (!ticket->request().is_streamed) {
      Reply reply(ticket->request(), model_, options_.model_name);
      follow(*ticket, reply, [](size_t /*choice*/) {});
      return response.set_content(reply.take_whole().dump(), kJsonType);
    }
    response.set_header("Cache-Control", "no-cache");
    response.set_header("X-Accel-Buffering", "no");
    response.set_chunked_content_provider("text/event-stream",
                                          [this, ticket](size_t, httplib::DataSink& sink) {
                                            stream(*ticket, sink);
                                            sink.done();
                                            return true;
                                          });
  }

  void stream(const Dispatcher::Ticket& ticket, httplib::DataSink& sink) {
    const auto send = [&sink](const std::string& data) {
      const std::string event = concat("data: ", data, "\n\n");
      return sink.write(event.data(), event.size());
    };
    try {
      Reply reply(ticket.request(), model_, options_.model_name);
      follow(ticket, reply, [&](size_t choice) {
        const std::optional<Json> chunk = reply.take_chunk(choice);
        if (chunk && !send(chunk->dump())) throw ApiError(408, "the client does not read");
      });
      if (ticket.request().streams_usage) send(reply.usage_chunk().dump());
      send("[DONE]");
    } catch (const std::exception&) {
      send(as_api_error(std::current_exception()).body());
    }
  }

  /// Adds each delta to the reply, and tells `on_news`, until every choice has ended.
  void follow(const Dispatcher::Ticket& ticket, Reply& reply,
              const std::function<void(size_t choice)>& on_news) const {
    while (!reply.is_complete()) {
      if (listener_.is_shutting_down()) throw ApiError(503, "the server is shutting down");
      if (Listener::has_client_left()) throw ApiError(503, "the client closed its connection");
      for (const Delta& delta : ticket.collect(std::chrono::milliseconds(50))) {
        reply.add(delta);
        on_news(delta.choice);
      }
    }
  }

  const Model& model_;
  ServerOptions options_;
  size_t context_;
  Dispatcher dispatcher_;
  int port_ = 0;
  Listener listener_;  ///< Last, so that its threads end before what they use.
};

Server::Server(const Model& model, Batcher& batcher, const ServerOptions& options)
    : routes_(std::make_unique<Routes>(model, batcher, options)) {}

Server::~Server() = default;

int Server::port() const { return routes_->port(); }

}  // namespace lacuna
