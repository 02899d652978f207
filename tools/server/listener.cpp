#include "tools/server/listener.h"

#include <thread>

#include "formats/base/error.h"
#include "tools/server/api_error.h"

namespace lacuna {
namespace {

using namespace std::chrono_literals;

thread_local Connection* current_connection = nullptr;

/// For what never reaches cpp-httplib.
std::string refusal_of(const ApiError& error) {
  const std::string body = error.body();
  return concat(
      "HTTP/1.1 ", error.status(), error.status() == 503 ? " Service Unavailable" : " Bad Request",
      "\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: ", body.size(),
      "\r\n\r\n", body);
}

/// Runs a task on the accepting thread, which then allocates nothing that could end it.
struct AtOnce : httplib::TaskQueue {
  // It depends on the version of cpp-httplib.
  using Result = decltype(std::declval<TaskQueue&>().enqueue({}));

  Result enqueue(std::function<void()> task) override {
    task();
    return static_cast<Result>(true);
  }
  void shutdown() override {}
};

}  // namespace

Listener::Listener(size_t max_requests)
    : max_connections_(std::max<size_t>(max_requests + 16, 128)),
      too_many_(refusal_of({503, "too many connections; try again"})),
      no_memory_(refusal_of({503, kOutOfMemory})) {
  new_task_queue = [] { return new AtOnce; };
  set_tcp_nodelay(true);
  // The default, SO_REUSEPORT, would let a second server share the port without a word.
  set_socket_options(sys::claim_port_alone);
}

Listener::~Listener() { shut_down(); }

int Listener::start(const std::string& host, int port) {
  const int bound = port == 0 ? bind_to_any_port(host) : bind_to_port(host, port) ? port : -1;
  if (bound < 0) {
    fail(ErrorKind::io, "cannot listen on ", host, ':', port,
         ": the port is in use, or the address is not this machine's; change --port or --host");
  }
  // cpp-httplib's backlog of 5 would delay a burst of clients by seconds.
  ::listen(svr_sock_, SOMAXCONN);
  acceptor_.emplace([this] { listen_after_bind(); });
  // Until then, `stop` would do nothing.
  while (!is_running() && !acceptor_->has_ended()) std::this_thread::sleep_for(1ms);
  return bound;
}

void Listener::shut_down() {
  if (is_shutting_down_.exchange(true) || !acceptor_) return;
  {
    // Before `stop`, after which cpp-httplib would end a stream with its headers and no word.
    const std::lock_guard lock(connections_mutex_);
    connections_.clear();
  }
  stop();
  acceptor_.reset();
}

Connection& Listener::connection() { return *current_connection; }

bool Listener::process_and_close_socket(socket_t socket) {
  const std::lock_guard lock(connections_mutex_);
  if (is_shutting_down_) {
    const sys::Socket owner(socket);
    return false;
  }
  connections_.remove_if([](const SmallThread& thread) { return thread.has_ended(); });
  try {
    if (connections_.size() < max_connections_) {
      connections_.emplace_back([this, socket] { converse(socket); });
      return true;
    }
  } catch (const std::exception&) {  // No more threads, or no memory for one.
  }
  std::ignore = sys::Socket(socket).send(too_many_);
  return false;
}

void Listener::converse(socket_t handle) noexcept {
  const sys::Socket socket(handle);
  Connection stream(socket, is_shutting_down_);
  current_connection = &stream;
  std::optional<httplib::Headers> headers;
  const auto after_headers = [&headers](httplib::Request& request) {
    request.headers = std::move(headers).value_or(httplib::Headers());
    // A body is JSON whatever it is called, and an answer is sent whole and as it comes.
    request.headers.erase("Content-Type");
    request.headers.erase("Accept-Encoding");
  };
  const auto process = [&](auto& self) {
    bool is_closed = false;
    if constexpr (requires { self.process_request(stream, true, is_closed, after_headers); }) {
      self.process_request(stream, true, is_closed, after_headers);
    } else {
      self.process_request(stream, "", 0, "", 0, true, is_closed, after_headers);
    }
  };
  try {
    try {
      headers = stream.read_headers();
      if (headers) process(*this);
    } catch (const ApiError& error) {
      std::ignore = socket.send(refusal_of(error));
    }
  } catch (const std::bad_alloc&) {
    if (!stream.has_written()) std::ignore = socket.send(no_memory_);
  } catch (const std::exception&) {  // The parser throws for some garbage.
  }
  stream.linger();
  current_connection = nullptr;
}

}  // namespace lacuna
