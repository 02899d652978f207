#include "tools/server/server.h"

#include <ctime>

#include "formats/base/error.h"
#include "tools/flag_names.h"
#include "tools/server/access.h"
#include "tools/server/api_error.h"
#include "tools/server/dispatcher.h"
#include "tools/server/fields.h"
#include "tools/server/intake.h"
#include "tools/server/listener.h"
#include "tools/server/page.h"

namespace lacuna {
namespace {

using httplib::Request;
using httplib::Response;
using Handled = httplib::Server::HandlerResponse;

constexpr const char* kJsonType = "application/json";

void send_error(Response& response, const ApiError& error) {
  response.status = error.status();
  response.set_content(error.body(), kJsonType);
}

ApiError as_api_error(const Exception& error) {
  const std::string message = with_flag_names(error.what());
  switch (error.status()) {
    case LACUNA_OUT_OF_MEMORY:
      return {503, kOutOfMemory};
    case LACUNA_CONTEXT_FULL:
      return {400, message, "", kContextExceeded};
    case LACUNA_INVALID_ARGUMENT:
    case LACUNA_UNSUPPORTED:
      return {400, message};
    default:
      return {500, message};
  }
}

/// The lease lasts until a slow client has read all of it.
void send_json(Response& response, std::string text,
               std::shared_ptr<const MemoryBudget::Lease> lease) {
  const auto kept = std::make_shared<const std::string>(std::move(text));
  response.set_content_provider(
      kept->size(), kJsonType,
      [kept, lease = std::move(lease)](size_t offset, size_t size, httplib::DataSink& sink) {
        return sink.write(kept->data() + offset, size);
      });
}

/// Behind a proxy, only its headers tell clients apart. Whoever forges them is still held to the
/// caches of their own address.
std::string client_of(const Request& request) {
  return concat(Listener::connection().peer_address(), ' ',
                request.get_header_value("X-Forwarded-For"), ' ',
                request.get_header_value("X-Real-IP"));
}

/// Clients differ in whether their base URL has the /v1, and some end a path with a slash.
std::string_view route_of(std::string_view path) {
  if (path.starts_with("/v1/")) path.remove_prefix(3);
  if (path.ends_with('/')) path.remove_suffix(1);
  return path;
}

std::string pattern_of(std::string_view route) { return concat("(/v1)?", route, "/?"); }

}  // namespace

class Server::Routes {
 public:
  Routes(const Model& model, Batcher& batcher, const ServerOptions& options)
      : model_(model),
        options_(options),
        served_(model, options.model_name, batcher.info().context),
        budget_(options.memory_budget),
        dispatcher_(model, batcher, options.max_queue, budget_),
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
    const auto get = [this](const char* route, const Json& json) {
      listener_.Get(pattern_of(route), [body = json.dump()](const Request&, Response& response) {
        response.set_content(body, kJsonType);
      });
    };
    get("/health", Json::Object{{"status", "ok"}});
    get("/models", Json::Object{{"object", "list"}, {"data", Json::Array{model}}});
    get("/models/.{1,256}", model);
    const auto post = [this](const char* route, Endpoint endpoint) {
      listener_.Post(pattern_of(route), [this, endpoint](const Request& request, Response& response,
                                                         const httplib::ContentReader& reader) {
        const auto ticket = admit(request, reader, [&](auto body, auto client) {
          return read_request(endpoint, body, client, served_);
        });
        complete(ticket, request.version != "HTTP/1.0", response);
      });
    };
    post("/chat/completions", Endpoint::chat);
    post("/completions", Endpoint::completions);
    listener_.Post(pattern_of("/embeddings"), [this](const Request& request, Response& response,
                                                     const httplib::ContentReader& reader) {
      const auto ticket = admit(request, reader, [&](auto body, auto client) {
        return read_embeddings_request(body, client, served_);
      });
      embed(*ticket, response);
    });
  }

  using Ticket = std::shared_ptr<const Dispatcher::Ticket>;
  using Read = std::function<Dispatcher::Request(std::string_view body, std::string_view client)>;

  /// Within the body's turn, so that no request holds a grammar that the budget does not know of.
  Ticket admit(const Request& request, const httplib::ContentReader& reader, const Read& read) {
    const std::string client = client_of(request);
    Ticket ticket;
    intake_.take(request, reader, [&](std::string_view body) {
      ticket = std::make_shared<Dispatcher::Ticket>(dispatcher_, read(body, client));
    });
    return ticket;
  }

  void add_error_handling() {
    listener_.set_pre_routing_handler([this](const Request& request, Response& response) {
      if (serve_page(request, response)) return Handled::Handled;
      const std::string_view route = route_of(request.path);
      check_origin(options_, request, response);
      if (request.method != "OPTIONS" && route != "/health") check_key(options_, request, response);
      if (request.method == "OPTIONS") {
        response.status = 204;
        return Handled::Handled;
      }
      // Decided here, so that no body is read for a route that does not exist.
      const bool takes_post =
          route == "/chat/completions" || route == "/completions" || route == "/embeddings";
      if (takes_post ? request.method == "POST"
                     : request.method == "GET" || request.method == "HEAD") {
        return Handled::Unhandled;
      }
      throw takes_post ? ApiError(405, "this route takes POST") : no_such_route(request);
    });
    listener_.set_exception_handler(
        [this](const Request&, Response& response, const std::exception_ptr& failure) {
          send_error(response, report(failure));
        });
    listener_.set_error_handler([](const Request& request, Response& response) {
      if (!response.body.empty()) return;
      send_error(response, response.status == 404 ? no_such_route(request)
                                                  : ApiError(response.status, "malformed request"));
    });
  }

  [[nodiscard]] ApiError report(const std::exception_ptr& failure) const {
    try {
      std::rethrow_exception(failure);
    } catch (const ApiError& error) {
      return error;
    } catch (const Exception& error) {
      if (error.status() == LACUNA_IO_ERROR) options_.on_lost_model(error);
      return as_api_error(error);
    } catch (const std::bad_alloc&) {
      return {503, kOutOfMemory};
    } catch (const std::system_error&) {  // No thread could be started.
      return {503, kOutOfMemory};
    } catch (const std::exception& error) {
      return {500, error.what()};
    }
  }

  static ApiError no_such_route(const Request& request) {
    const bool is_responses = route_of(request.path) == "/responses";
    return {404, concat("no such route: ", quote(request.method + ' ' + request.path),
                        is_responses ? "; set your client to use chat completions" : "")};
  }

  void complete(const Ticket& ticket, bool takes_chunks, Response& response) {
    if (!ticket->request().is_streamed) {
      Reply reply(ticket->request(), model_, options_.model_name);
      follow(*ticket, reply, nullptr, [](size_t /*choice*/) {});
      return send_json(response, reply.take_whole(), ticket->reply_lease());
    }
    response.set_header("Cache-Control", "no-cache");
    response.set_header("X-Accel-Buffering", "no");
    const auto provide = [this, ticket](size_t /*offset*/, httplib::DataSink& sink) {
      stream(*ticket, sink);
      sink.done();
      return true;
    };
    if (takes_chunks) return response.set_chunked_content_provider("text/event-stream", provide);
    response.set_content_provider("text/event-stream", provide);
  }

  void embed(const Dispatcher::Ticket& ticket, Response& response) {
    EmbeddingsReply reply(ticket.embeddings_request());
    follow(ticket, reply, nullptr, [](size_t /*input*/) {});
    send_json(response, reply.text(options_.model_name), ticket.reply_lease());
  }

  void stream(const Dispatcher::Ticket& ticket, httplib::DataSink& sink) {
    const auto send = [&sink](const std::string& data) {
      const std::string event = concat("data: ", data, "\n\n");
      return sink.write(event.data(), event.size());
    };
    try {
      Reply reply(ticket.request(), model_, options_.model_name);
      const auto send_comment = [&sink] { sink.write(":\n\n", 3); };
      follow(ticket, reply, send_comment, [&](size_t choice) {
        const std::optional<std::string> chunk = reply.take_chunk(choice);
        if (chunk && !send(*chunk)) throw ApiError(408, "the client does not read");
      });
      if (ticket.request().streams_usage) send(reply.usage_chunk());
      send("[DONE]");
    } catch (const std::exception&) {
      send(report(std::current_exception()).body());
    }
  }

  /// Adds each delta to the reply, and tells `on_news`, until every choice has ended. `nudge` is as
  /// for Connection::has_client_left.
  template <class AnyReply>
  void follow(const Dispatcher::Ticket& ticket, AnyReply& reply, const std::function<void()>& nudge,
              const std::function<void(size_t choice)>& on_news) const {
    while (!reply.is_complete()) {
      if (listener_.is_shutting_down()) throw ApiError(503, "the server is shutting down");
      if (Listener::connection().has_client_left(nudge))
        throw ApiError(503, "the client closed its connection");
      for (const Delta& delta : ticket.collect(std::chrono::milliseconds(50))) {
        reply.add(delta);
        on_news(delta.choice);
      }
    }
  }

  const Model& model_;
  ServerOptions options_;
  ServedModel served_;
  MemoryBudget budget_;
  Intake intake_{budget_};
  Dispatcher dispatcher_;
  int port_ = 0;
  Listener listener_;  ///< Last, so that its threads end before what they use.
};

Server::Server(const Model& model, Batcher& batcher, const ServerOptions& options)
    : routes_(std::make_unique<Routes>(model, batcher, options)) {}

Server::~Server() = default;

int Server::port() const { return routes_->port(); }

}  // namespace lacuna
