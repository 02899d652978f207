#include "tools/server/listener.h"

#include "formats/base/error.h"
#include "tools/server/api_error.h"

namespace lacuna {
namespace {

using namespace std::chrono_literals;

thread_local Connection* current_connection = nullptr;

/// For what never reaches cpp-httplib.
void send_refusal(const sys::Socket& socket, const ApiError& error) {
  const std::string body = error.body();
  const std::string reply = concat(
      "HTTP/1.1 ", error.status(), error.status() == 503 ? " Service Unavailable" : " Bad Request",
      "\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: ", body.size(),
      "\r\n\r\n", body);
  std::ignore = socket.send(reply);
}

}  // namespace

Listener::Listener(size_t max_requests)
    : max_connections_(std::max<size_t>(max_requests + 16, 128)) {
  new_task_queue = [] { return new httplib::ThreadPool(1); };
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
  acceptor_ = std::async(std::launch::async, [this] { listen_after_bind(); });
  // Until then, `stop` would do nothing.
  while (!is_running() && acceptor_.wait_for(1ms) == std::future_status::timeout) {
  }
  return bound;
}

void Listener::shut_down() {
  if (is_shutting_down_.exchange(true) || !acceptor_.valid()) return;
  {
    // Before `stop`, after which cpp-httplib would end a stream with its headers and no word.
    const std::lock_guard lock(connections_mutex_);
    connections_.clear();
  }
  stop();
  acceptor_.wait();
}

Connection& Listener::connection() { return *current_connection; }

bool Listener::process_and_close_socket(socket_t socket) {
  const std::lock_guard lock(connections_mutex_);
  if (is_shutting_down_) {
    const sys::Socket owner(socket);
    return false;
  }
  connections_.remove_if([](auto& done) { return done.wait_for(0s) == std::future_status::ready; });
  try {
    if (connections_.size() < max_connections_) {
      connections_.push_back(std::async(std::launch::async, [this, socket] { converse(socket); }));
      return true;
    }
  } catch (const std::system_error&) {  // No more threads.
  }
  send_refusal(sys::Socket(socket), {503, "too many connections; try again"});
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
    headers = stream.read_headers();
    if (headers) process(*this);
  } catch (const ApiError& error) {
    send_refusal(socket, error);
  } catch (const std::exception&) {  // The parser throws for some garbage.
  }
  stream.linger();
  current_connection = nullptr;
}

}  // namespace lacuna
