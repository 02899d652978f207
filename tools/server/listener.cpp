#include "tools/server/listener.h"

#include <poll.h>

#include <array>

#include "formats/base/descriptor.h"
#include "formats/base/error.h"
#include "tools/server/api_error.h"

namespace lacuna {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr size_t kMaxHeaderBytes = size_t{32} << 10;
constexpr auto kIdleLimit = 10s;
constexpr auto kRequestLimit = 60s;

thread_local socket_t current_socket = -1;

/// Debian's cpp-httplib reads lines of any length, for as long as bytes trickle in.
class BoundedStream : public httplib::Stream {
 public:
  BoundedStream(socket_t socket, const std::atomic<bool>& gives_up)
      : socket_(socket), gives_up_(gives_up) {}

  /// With room for the framing of a chunked one.
  void expect_body() { budget_ = 2 * kMaxBodyBytes; }

  ssize_t read(char* data, size_t size) override {
    if (begin_ == end_) {
      if (!wait_readable()) return -1;
      const ssize_t count = ::recv(socket_, buffer_.data(), buffer_.size(), 0);
      if (count <= 0) return count;
      begin_ = 0;
      end_ = static_cast<size_t>(count);
    }
    size = std::min({size, end_ - begin_, budget_});
    if (size == 0) return -1;
    std::copy_n(&buffer_[begin_], size, data);
    begin_ += size;
    budget_ -= size;
    return static_cast<ssize_t>(size);
  }

  ssize_t write(const char* data, size_t size) override {
    for (size_t done = 0; done < size;) {
      if (!wait_writable()) return -1;
      const ssize_t count = ::send(socket_, data + done, size - done, MSG_DONTWAIT | MSG_NOSIGNAL);
      if (count <= 0) return -1;
      done += static_cast<size_t>(count);
    }
    return static_cast<ssize_t>(size);
  }

  /// Closing with unread bytes would reset the connection before the client has read an error.
  void linger() {
    ::shutdown(socket_, SHUT_WR);
    const Clock::time_point deadline = Clock::now() + 2s;
    while (Clock::now() < deadline && await(POLLIN, deadline) &&
           ::recv(socket_, buffer_.data(), buffer_.size(), 0) > 0) {
    }
  }

  // Which of these are virtual depends on the version of cpp-httplib.
  // NOLINTBEGIN(modernize-use-override)
  [[nodiscard]] bool is_readable() const override { return begin_ != end_ || wait_readable(); }
#ifdef __clang__
#pragma clang diagnostic ignored "-Winconsistent-missing-override"
#endif
  [[nodiscard]] bool is_writable() const { return wait_writable(); }
  [[nodiscard]] bool wait_readable() const {
    const Clock::time_point deadline = start_ + kRequestLimit;
    return Clock::now() < deadline && await(POLLIN, std::min(Clock::now() + kIdleLimit, deadline));
  }
  [[nodiscard]] bool wait_writable() const { return await(POLLOUT, Clock::now() + kIdleLimit); }
  [[nodiscard]] time_t duration() const { return (Clock::now() - start_) / 1ms; }
  // NOLINTEND(modernize-use-override)
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  [[nodiscard]] socket_t socket() const override { return socket_; }

 private:
  [[nodiscard]] bool await(short event, Clock::time_point deadline) const {
    pollfd wanted{.fd = socket_, .events = event, .revents = 0};
    while (::poll(&wanted, 1, 100) <= 0) {
      if (gives_up_ || Clock::now() >= deadline) return false;
    }
    return true;
  }

  socket_t socket_;
  const std::atomic<bool>& gives_up_;
  Clock::time_point start_ = Clock::now();
  size_t budget_ = kMaxHeaderBytes;
  std::array<char, 16384> buffer_{};
  size_t begin_ = 0;
  size_t end_ = 0;
};

void refuse_connection(socket_t socket) {
  const Descriptor owner(socket);
  const std::string body = ApiError(503, "too many connections; try again").body();
  const std::string reply =
      concat("HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n",
             "Connection: close\r\nContent-Length: ", body.size(), "\r\n\r\n", body);
  ::send(socket, reply.data(), reply.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace

Listener::Listener(size_t max_requests)
    : max_connections_(std::max<size_t>(max_requests + 16, 128)) {
  new_task_queue = [] { return new httplib::ThreadPool(1); };
  set_tcp_nodelay(true);
  // The default, SO_REUSEPORT, would let a second server share the port without a word.
  set_socket_options([](socket_t socket) {
    const int yes = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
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

bool Listener::has_client_left() {
  // Bytes after the request are dropped, since they would hide the end of the stream.
  std::array<char, 256> extra{};
  const ssize_t count = ::recv(current_socket, extra.data(), extra.size(), MSG_DONTWAIT);
  return count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
}

bool Listener::process_and_close_socket(socket_t socket) {
  const std::lock_guard lock(connections_mutex_);
  if (is_shutting_down_) {
    const Descriptor owner(socket);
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
  refuse_connection(socket);
  return false;
}

void Listener::converse(socket_t socket) noexcept {
  const Descriptor owner(socket);
  current_socket = socket;
  BoundedStream stream(socket, is_shutting_down_);
  const auto after_headers = [&stream](httplib::Request& request) {
    stream.expect_body();
    // A body is JSON whatever it is called, and an answer is sent whole and as it comes.
    request.headers.erase("Content-Type");
    request.headers.erase("Accept-Encoding");
    request.ranges.clear();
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
    process(*this);
  } catch (const std::exception&) {  // The parser throws for some garbage.
  }
  stream.linger();
}

}  // namespace lacuna
